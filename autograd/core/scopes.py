"""Scopes: which `group` block, or which call of a module, a node was made in.

Inside a `group`, a mode marks every node. That would slow the training of every module, so a
module's call marks only its results and notes its arguments. A picture finds the nodes between.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from gradwalk.autograd.core.checks import is_array
from gradwalk.autograd.core.modes import EAGER, Mode, current_mode, using
from gradwalk.autograd.core.node import Node

_turns = itertools.count()
_PLAIN = frozenset({float, int, bool, str, type(None)})


class Scope:
    """One run of a `group` block, which has a `title`, or one call of a `module`."""

    __slots__ = ("depth", "given", "module", "outer", "title", "turn")

    def __init__(self, outer: Scope | None, title: str = "", module: Any = None) -> None:
        self.outer, self.title, self.module, self.turn = outer, title, module, next(_turns)
        self.depth: int = outer.depth + 1 if outer else 0
        # The ids of the nodes that were passed in, or None if every node made here is marked.
        # The nodes themselves would keep alive a graph that `detach` has cut off.
        self.given: set[int] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of a node keeps its groups, but does not take a whole model along."""
        return (Scope, (self.outer, self.title)) if self.module is None else (_same, (self.outer,))


def _same(scope: Scope | None) -> Scope | None:
    return scope


_scope: ContextVar[Scope | None] = ContextVar("scope", default=None)  # each thread has its own
current_scope = _scope.get


class _Marking(Mode):
    """As `EAGER`, and each node gets the current scope."""

    def apply(self, op: Any, inputs: Sequence[Any]) -> Node:
        with using(EAGER):
            return self.mark(inputs[0].apply(op, inputs))

    def mark(self, node: Node) -> Node:
        node.scope = current_scope()
        return node

    def with_grad(self) -> Mode:
        return self


_MARKING = _Marking(makes_nodes=True, is_marking=True)


@contextmanager
def group(title: str) -> Iterator[None]:
    """Fold the nodes made in this block into one box of a picture. Also works as a decorator.

    Groups nest, and those with the same title in the same place are one part of the model.

    >>> from gradwalk.autograd import Value, draw
    >>> with group("square"):
    ...     y = Value(3) ** 2
    >>> "square" in draw(y).source
    True
    """
    if not isinstance(title, str):
        raise TypeError(f'a group needs a title, as in group("attention"), but got {title!r:.60}')
    if not title.strip():
        raise ValueError('a group needs a title, as in group("attention"), but got a blank one')
    outer, mode = current_scope(), current_mode()
    try:
        _scope.set(Scope(outer, title))
        with using(_MARKING if mode is EAGER else mode):  # the other modes make no graph to draw
            yield
    finally:
        _scope.set(outer)


def call_in_scope(
    module: Any, forward: Callable[..., Any], args: Sequence[Any], options: dict[str, Any]
) -> Any:
    """`forward(*args, **options)`, so that a picture can tell which nodes `module` made."""
    outer, mode = current_scope(), current_mode()
    if mode.is_tracing or not mode.has_grad:
        return forward(*args, **options)
    scope = Scope(outer, module=module)
    arguments = (*args, *options.values())
    if not mode.is_marking:
        scope.given = set(map(id, _nodes_in(arguments)))
    try:
        _scope.set(scope)
        result = forward(*args, **options)
    finally:
        _scope.set(outer)
    if scope.given is not None:
        # What it added to a further argument, such as a cache of keys, is a result too.
        for node in _nodes_in((result, *arguments) if len(arguments) > 1 else (result,)):
            if id(node) not in scope.given and node.inputs and node.scope is None:
                node.scope = scope
    return result


def _nodes_in(things: Iterable[Any]) -> list[Node]:
    """The nodes among `things`, and in their lists, dicts, arrays and dataclasses."""
    found, waiting, seen = list[Node](), [things], set[int]()
    while waiting:
        for thing in waiting.pop():
            if isinstance(thing, Node):
                found.append(thing)
            elif type(thing) not in _PLAIN and id(thing) not in seen:
                seen.add(id(thing))
                waiting.append(_contents(thing))
    return found


def _contents(thing: Any) -> Iterable[Any]:
    if isinstance(thing, list | tuple):
        return thing
    if isinstance(thing, dict):
        return thing.values()
    if is_array(thing):
        return thing.flat if thing.dtype == object else ()
    return getattr(thing, "__dict__", {}).values() if dataclasses.is_dataclass(thing) else ()
