"""Tracing: run a function on stand-ins that hold no number, and keep the graph that it builds."""

from __future__ import annotations

import gc
import math
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

from gradwalk.autograd.engine import (
    Constant,
    Mode,
    Op,
    Scalar,
    Value,
    as_value,
    current_mode,
    node_maker,
    using,
)


class TraceError(TypeError):
    """The code does something that the compiler cannot follow."""


class Traced(Value):
    """Stands in for a Value."""

    __slots__ = ()

    def __bool__(self) -> NoReturn:
        refuse(
            "a Python `if`, `and`, `or`, `max` or `min` on a traced value would keep one branch "
            "for every input. Use where(condition, a, b), maximum or minimum."
        )

    def __float__(self) -> NoReturn:
        refuse(
            "float(), int(), range(), indexing and math's functions need a number, and a traced "
            "value has none. Use gradwalk's own functions, where(condition, a, b) to choose, and "
            "a closure for a fixed count."
        )

    __index__ = __float__

    def backward(self) -> NoReturn:
        refuse("backward() cannot be traced. Use grad(f) for a derivative inside compiled code.")


class Plain(Traced):
    """Stands in for what eager code sees as a plain number, such as an input or a target."""

    __slots__ = ()

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, Value):
            return current_mode().compare(operator.eq, self, other)
        return super().__eq__(other)

    def __ne__(self, other: Any) -> Any:
        if isinstance(other, Value):
            return current_mode().compare(operator.ne, self, other)
        return super().__ne__(other)

    def __str__(self) -> NoReturn:
        refuse("a traced value has no number to put in text. Use where(t == k, a, b) to choose.")

    def __format__(self, spec: str) -> str:
        return str(self)

    def __hash__(self) -> int:
        # We file nodes by identity, but a user's `weights.get(target)` means by number.
        if not sys._getframe(1).f_globals.get("__name__", "").startswith("gradwalk."):
            refuse("a traced value cannot be looked up in a dict or set. Use where(t == k, a, b).")
        return object.__hash__(self)


class Condition(Plain):
    """Stands in for the result of a comparison. `&` and `|` join two of them."""

    __slots__ = ()

    def __and__(self, other: Condition | bool) -> Any:
        return self * other > 0 if isinstance(other, _TRUTHS) else NotImplemented

    def __or__(self, other: Condition | bool) -> Any:
        return self + other > 0 if isinstance(other, _TRUTHS) else NotImplemented

    __rand__, __ror__ = __and__, __or__


def _flat(*args: Scalar) -> tuple[None, ...]:
    return (None,) * (len(args) - 1)


# Operations that exist only in a trace.
STOP = Op("detach", operator.pos, _flat)
RELATIONS: dict[Callable[[Any, Any], Any], Op] = {
    relation: Op(relation.__name__, relation, _flat)
    for relation in (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
}
_NUMBERS, _TRUTHS = frozenset({Plain, Condition, Constant}), (Condition, bool)


class Tracer(Mode):
    """The mode that records operations in place of computing them."""

    def __init__(self) -> None:
        self.nodes: list[Value] = []
        self.refusals: list[TraceError] = []

    def apply(self, op: Op, inputs: tuple[Value, ...]) -> Value:
        return self.record(Plain if _NUMBERS.issuperset(map(type, inputs)) else Traced, op, inputs)

    def record(self, kind: type, op: Op, inputs: tuple[Value, ...]) -> Value:
        self.nodes.append(node_maker(kind)(math.nan, op, inputs, (math.nan,) * len(inputs)))
        return self.nodes[-1]

    def detach(self, node: Value) -> Value:
        return self.record(Traced, STOP, (node,))

    def compare(self, relation: Callable[[Any, Any], Any], a: Value, b: Scalar) -> Any:
        return self.record(Condition, RELATIONS[relation], (a, as_value(b)))

    def read(self, node: Value) -> float:
        if type(node) is not Constant:
            refuse(
                "using a Value's .data, or its truth, would fix that number in the compiled code. "
                "Use where(condition, a, b) to branch, and detach() to stop a gradient."
            )
        return node._number

    def write(self, node: Value, number: float) -> NoReturn:
        refuse("compiled code cannot assign to .data. Compute a new Value, with where if need be.")

    def without_grad(self) -> Mode:
        return _NoGradTracer(self)

    def with_grad(self) -> Mode:
        return self


class _NoGradTracer(Tracer):
    def __init__(self, tracer: Tracer) -> None:
        self.tracer, self.nodes, self.refusals = tracer, tracer.nodes, tracer.refusals

    def apply(self, op: Op, inputs: tuple[Value, ...]) -> Value:
        node = super().apply(op, inputs)
        return node if isinstance(node, Plain) else self.detach(node)

    def with_grad(self) -> Mode:
        return self.tracer.with_grad()


def refuse(reason: str) -> NoReturn:
    """Raise a TraceError that fails the trace even if the traced code catches it."""
    error, mode = TraceError(reason), current_mode()
    if isinstance(mode, Tracer):
        mode.refusals.append(error)
    raise error


@contextmanager
def uncollected() -> Iterator[None]:
    """Pause Python's search for cycles, which finds none in a graph but doubles the time taken."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@dataclass(frozen=True)
class Graph:
    """What one call did."""

    inputs: list[Value]
    nodes: list[Value]  # in the order made, unused ones too, because they can still raise
    outputs: list[Any]


def trace(function: Callable[[list[Any]], Sequence[Any]], kinds: Sequence[type]) -> Graph:
    """The graph of `function`, which takes one list of stand-ins and returns a list."""
    inputs, tracer = [node_maker(kind)(math.nan) for kind in kinds], Tracer()
    try:
        with using(tracer):
            outputs = list(function(list(inputs)))
    except Exception as error:
        # Code that caught a refusal may have gone on to fail in a way that explains less.
        if isinstance(error, TypeError) or not tracer.refusals:
            raise
    if tracer.refusals:
        raise tracer.refusals[0]
    return Graph(inputs, tracer.nodes, outputs)
