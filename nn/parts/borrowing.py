"""Trying other weights in a model, and leaving it as it was."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from gradwalk.autograd.engine import Value
from gradwalk.nn.parts.data import Array


@contextmanager
def borrowed(parameters: Sequence[Value]) -> Iterator[None]:
    """Let a block change the parameters' data and grads, and put both back however it ends."""
    saved = [(p, p.data, p.grad) for p in parameters]
    try:
        yield
    finally:
        for parameter, data, grad in saved:
            parameter.data, parameter.grad = data, grad


def set_weights(parameters: Sequence[Value], weights: Array) -> None:
    """Give the parameters the data of a snapshot."""
    if len(weights) != len(parameters):
        raise ValueError(
            f"the snapshot has {len(weights)} weights, but the model has {len(parameters)}. "
            "Pass the history that fit returned for this model."
        )
    for parameter, weight in zip(parameters, weights.tolist(), strict=True):
        parameter.data = weight
