"""Trying other numbers in a user's leaves, and leaving them as they were."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from gradwalk.autograd.core.node import Node


@contextmanager
def borrowed(parameters: Iterable[Node]) -> Iterator[None]:
    """Let a block change the parameters' data and grads, and put both back however it ends."""
    saved = [(p, p.data, p.grad) for p in parameters]
    try:
        yield
    finally:
        for parameter, data, grad in saved:
            parameter.data, parameter.grad = data, grad
