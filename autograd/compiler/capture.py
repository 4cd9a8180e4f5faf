"""Tracing that can be trusted: a function must do the same thing each time that it is called."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

from gradwalk.autograd.compiler.surroundings import Surroundings
from gradwalk.autograd.compiler.trace import Graph, Plain, Traced, TraceError, trace
from gradwalk.autograd.engine import EAGER, Value, as_value, no_grad, node_maker, using

Function = Callable[[list[Any]], Sequence[Any]]  # of a list of inputs, as `trace` takes it

# Code that mentions one of these may make a generator of its own, which we cannot watch.
_CHANCE = re.compile(
    r"(System)?Random|RandomState|default_rng|u?random|rand[a-z]*|rvs|secrets|uuid4"
    r"|now|time(_ns)?|perf_counter|monotonic"
)
_RANDOM = (
    "the function draws random numbers, and compiled code would repeat one draw for ever. "
    "Draw them outside it, and pass them in as inputs."
)
_SIDE_EFFECT = "the function changes an attribute or a variable, which compiled code would not do."
_VARIES = (
    "the function does not compute the same thing at each call: it depends on chance, or on state "
    "that it changes. Pass whatever varies in as an input."
)


def capture(
    function: Function,
    kinds: Sequence[type[Traced]],
    around: Surroundings,
    pure: bool = False,
) -> Graph:
    """Trace `function`, or raise a TraceError if its graph could differ from call to call.

    `around` is a fresh record of what the function can reach. A refusal puts that back as it was.
    With `pure`, even a side effect that leaves the graph alone, such as counting calls, is refused.
    """
    if around.iterators:
        raise TraceError(
            f"the function can reach a {type(around.iterators[0]).__name__}, which may give it "
            "something else at each call. Pass what it needs in as inputs."
        )
    around.watch_shared_generators()
    try:
        graph = trace(function, kinds)
        if around.drew_random_numbers():
            raise TraceError(_RANDOM)
        changed = around.changed()
        if changed and pure:
            raise TraceError(_SIDE_EFFECT)
        if changed or any(map(_CHANCE.fullmatch, around.names)):
            _check_repeatable(function, kinds, graph, around)
    except BaseException:
        around.restore()
        raise
    return graph


def check_against(graph: Graph, row: list[float], eagerly: Callable[[], Sequence[Any]]) -> None:
    """Raise a TraceError unless the graph gives, for the inputs `row`, what `eagerly` returns.

    This catches code that asks for a stand-in's type, which no stand-in can notice.
    """
    numbers = dict(zip(map(id, graph.inputs), row, strict=True))

    def data(node: Value) -> float:
        return numbers.get(id(node), node._number)

    try:
        with using(EAGER), no_grad():
            expected = [as_value(x).data for x in eagerly()]
        for node in graph.nodes:
            assert node.op is not None
            numbers[id(node)] = node.op.evaluate(list(map(data, node.inputs)))
    except (ArithmeticError, ValueError):
        return  # the run meets this row too, and raises in its proper turn
    found = list(map(data, graph.outputs))
    if len(found) != len(expected) or not all(
        math.isclose(a, b, abs_tol=1e-9) or a != a for a, b in zip(found, expected, strict=True)
    ):
        raise TraceError(
            "the function treats a traced value differently from a number, perhaps by asking for "
            "its type. Write it one way for both."
        )


def _check_repeatable(
    function: Function,
    kinds: Sequence[type[Traced]],
    graph: Graph,
    before: Surroundings,
) -> None:
    after, outline = Surroundings(*before.roots), _outline(graph)
    try:
        # A small graph has few chances to differ, so it gets more tries.
        for _ in range(min(1 + 20_000 // len(outline), 200)):
            if _outline(trace(function, kinds)) != outline:
                raise TraceError(_VARIES)
        if _reads(list(before.counters()), function, kinds):
            raise TraceError(_VARIES)
    finally:
        # A count of the calls stays, but a stand-in is of no use to whoever kept it.
        (before if after.holds_stand_ins else after).restore()


def _reads(
    counters: list[Callable[[Any], None]],
    function: Function,
    kinds: Sequence[type[Traced]],
) -> bool:
    """Whether the function's result could ever depend on the counters, as in `if calls > 999`."""
    if not counters:
        return False
    stand_in = node_maker(Plain)(math.nan)
    for assign in counters:
        assign(stand_in)
    try:
        graph = trace(function, kinds)
    except Exception:
        return True
    affected = {id(stand_in)}
    for node in graph.nodes:
        if not affected.isdisjoint(map(id, node.inputs)):
            affected.add(id(node))
    return not affected.isdisjoint(map(id, graph.outputs))


def _outline(graph: Graph) -> list[Any]:
    """A flat description that is equal for two graphs that compute the same."""
    places = {id(node): i for i, node in enumerate(graph.inputs + graph.nodes)}
    outline: list[Any] = []
    for op, sources in [*((node.op, node.inputs) for node in graph.nodes), (None, graph.outputs)]:
        outline.append(op and op.name)
        outline += [places.get(id(x), [x._number if isinstance(x, Value) else x]) for x in sources]
    return outline
