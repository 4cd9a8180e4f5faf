"""Backpropagation over single numbers.

Each operation makes a `Value` that remembers its *inputs* and its *slope* with respect to each.
Backpropagation walks those nodes from the last to the first, and multiplies slopes into *grads*.
That is the first three functions below. Most of the rest builds the nodes.
"""

from __future__ import annotations

import math
import operator
import os
import sys
import threading
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from functools import cache, wraps
from numbers import Real
from typing import TYPE_CHECKING, Any, NoReturn, ParamSpec, TypeVar, overload

Slopes = tuple[float | None, ...]  # one per input; None where no gradient flows
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


# ---- The backward pass -----------------------------------------------------------------------


def _backward(root: Value) -> None:
    """Add the gradient of `root` to each leaf's `.grad`, and set the inner nodes' to it."""
    order = _topological_order(root)
    _chain_rule(order)
    for node in order:
        if not node.inputs:  # a leaf also keeps what earlier passes gave it
            node._sum += node.grad
            if math.isnan(node._sum):
                raise undefined_gradient(order, node)  # before any `.grad` has changed
    for node in order:
        grad = node._sum
        # Only NaN differs from itself. This one reached no leaf, so it counts as nothing.
        node.grad = grad if grad == grad else 0.0


def _chain_rule(order: list[Value]) -> None:
    """Leave in each node's `_sum` the derivative of the last node with respect to it."""
    for node in order:
        node._sum = _NOTHING
    order[-1]._sum = 1.0
    for node in reversed(order):
        grad = node._sum  # complete, since every user of this node came earlier in the loop
        if grad is not _NOTHING:
            slopes, i = node.slopes, 0  # counting is twice as quick as zip() over two inputs
            for source in node.inputs:
                slope = slopes[i]
                if slope is not None:  # None is a flat branch, such as an inactive ReLU
                    source._sum += grad * slope
                i += 1  # noqa: SIM113


# The sum of a node behind a flat branch. It passes nothing on, where a real 0 would pass on
# 0 × slope, which is NaN for an infinite slope. An addition makes a new float, so `is` tells which.
_NOTHING = 0.0


def _topological_order(root: Value, skip: Container[int] = ()) -> list[Value]:
    """The nodes that `root` depends on, each after its inputs, and `root` last.

    Constants are left out, and so is whatever lies behind a node whose `id` is in `skip`.
    """
    order: list[Value] = []
    seen = object()  # a mark that no earlier walk has left on a node
    stack = []  # our own, because a graph can be deeper than Python lets us recurse
    node, inputs_left = root, iter(root.inputs)
    while True:
        for source in inputs_left:
            if source._mark is not seen:
                source._mark = seen
                if skip and id(source) in skip:
                    continue
                if source.inputs:  # go down into it, and come back for the rest
                    stack.append((node, inputs_left))
                    node, inputs_left = source, iter(source.inputs)
                    break
                if type(source) is not Constant:
                    order.append(source)
        else:  # no input is left, so this node's turn has come
            order.append(node)
            if node is root:
                return order
            node, inputs_left = stack.pop()


def _grads_of(nodes: list[Value], order: list[Value]) -> dict[Value, float]:
    """The derivative of the last node in `order` with respect to each of `nodes` that it reaches.

    It passes through the nodes in `order` only, may be NaN, and changes no `.grad`.
    """
    for node in nodes:  # some may lie outside `order`
        node._sum = _NOTHING
    _chain_rule(order)
    return {node: node._sum for node in nodes if node._sum is not _NOTHING}


# Keeping `_mark` and `_sum` on the nodes, and not in a set and a dict, saves a third of the time.
# But graphs can share nodes, so only one pass may be under way at a time.
_turn, _is_under_way = threading.RLock(), False
if sys.platform != "win32":  # a forked process must not inherit another thread's turn
    os.register_at_fork(
        before=_turn.acquire, after_in_parent=_turn.release, after_in_child=_turn.release
    )


def _in_turn(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    @wraps(function)
    def wait_and_run(*args: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        global _is_under_way
        with _turn:
            if _is_under_way:
                raise RuntimeError(
                    "a backward pass is under way in this thread, and to walk a graph now, from a "
                    "debugger or a signal handler, would spoil it. Let the pass finish first."
                )
            try:
                _is_under_way = True
                return function(*args, **options)
            finally:
                _is_under_way = False

    return wait_and_run


backward = _in_turn(_backward)
topological_order, grads_of = _in_turn(_topological_order), _in_turn(_grads_of)


class GradientError(ArithmeticError):
    """The gradient does not exist at this point."""


def undefined_gradient(order: list[Value], leaf: Value) -> GradientError:
    """An error that names the step of the backward pass at which `leaf`'s grad became NaN."""
    feeders = {leaf}
    for node in order:
        if any(source in feeders for source, _ in node.flows()):
            feeders.add(node)
    grads = {order[-1]: 1.0}
    for node in reversed(order):
        for source, slope in node.flows() if node in grads else ():
            before, share = grads.get(source, 0.0), grads[node] * slope
            grads[source] = before + share
            if source not in feeders or not math.isnan(grads[source]):
                continue
            if math.isnan(slope):
                fault = f"it has no slope with respect to {source.describe()}"
            elif math.isnan(share):
                fault = f"its grad times its slope is {grads[node]:g} × {slope:g}"
            else:
                fault = f"it adds {share:g} to {source.describe()}, whose grad is {before:g}"
            return GradientError(
                f"the gradient is undefined at {node.describe()}: {fault}. Move away from this "
                "point, or use a plain number or detach() for an input that needs no gradient."
            )
    return GradientError(
        f"cannot add {grads.get(leaf, 0.0):g} to the grad of {leaf.describe()}, which holds "
        f"{leaf.grad:g} from earlier. Set its .grad to 0 first."
    )


# ---- Operations ------------------------------------------------------------------------------

OPS: dict[str, Op] = {}  # the built-in operations by name, filled by ops.py


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Op:
    """An operation: a `function` of floats, and a `rule` for its slopes.

    `rule(*inputs, out)` returns one slope per input, or None where no gradient flows. A rule
    written with this library's operations also serves for higher derivatives.

    `formula` and `text` are what a learner sees: the operation, and its slopes. In both, `$1`,
    `$2`, … stand for the inputs and `$out` for the result. `text` is one string, one string per
    input, or a function of an input's index and the number of inputs.

    >>> cube = Op("cube", lambda x: x**3, lambda x, out: (3 * x * x,), text="3·$1²")
    >>> cube(2), cube(Value(2)).slopes
    (8.0, (12.0,))
    """

    name: str
    function: Callable[..., float]
    rule: Callable[..., Any]
    text: str | Sequence[str] | Callable[[int, int], str] = ""
    _: KW_ONLY
    formula: str = ""
    _float_rule: Any = None  # for a built-in op: `rule`, bound to run on floats only

    @overload
    def __call__(self, *args: float) -> float: ...
    @overload
    def __call__(self, first: Value, /, *args: Scalar) -> Value: ...
    @overload
    def __call__(self, *args: Scalar) -> Scalar: ...
    def __call__(self, *args: Any) -> Scalar:
        """A new node if any argument is a Value, and otherwise a float."""
        if len(args) == 1 and type(args[0]) is Value:
            return apply_to_one(self, args[0])
        for arg in args:
            if isinstance(arg, Value):
                inputs = [x if isinstance(x, Value) else as_value(x) for x in args]
                return current_mode().apply(self, tuple(inputs))
        return self.evaluate([x if type(x) is float else as_float(x) for x in args])

    @property
    def is_built_in(self) -> bool:
        """Whether this is the table's own operation of that name, and not a user's."""
        return OPS.get(self.name) is self

    def evaluate(self, numbers: Sequence[float]) -> float:
        """The result for these inputs."""
        try:
            out = self.function(*numbers)
        except (ArithmeticError, ValueError) as error:
            raise self._failure(error, numbers) from error
        if type(out) is float:
            return out
        if isinstance(out, complex):
            raise self._failure(ValueError("the result is not a real number"), numbers)
        if not _is_real(out):
            raise TypeError(f"the function of {self.name} must return a number, not {out!r}")
        return float(out)

    def slopes(self, numbers: Sequence[float], out: float) -> Slopes:
        """The slopes at these inputs. An undefined one is NaN, and matters only to `backward`."""
        try:
            slopes: Slopes = (self._float_rule or self.rule)(*numbers, out)
        except (ArithmeticError, ValueError):
            return (math.nan,) * len(numbers)
        if self._float_rule:
            return slopes
        return tuple(map(self._real_slope, self.one_per_input(slopes, len(numbers))))

    def one_per_input(self, slopes: Any, count: int) -> tuple[Any, ...]:
        """What a rule returned, as a tuple, once it is known to hold `count` slopes."""
        found = tuple(slopes) if hasattr(slopes, "__iter__") else None
        if found is None or len(found) != count:
            raise ValueError(
                f"the rule of {self.name} must return a tuple of {count}, one slope per input, but "
                f"returned {repr(slopes) if found is None else len(found)}. "
                "A single slope needs a comma: (slope,)."
            )
        return found

    def _real_slope(self, slope: Any) -> float | None:
        if isinstance(slope, complex):
            return math.nan
        if slope is not None and not _is_real(slope):
            raise TypeError(
                f"the rule of {self.name} returned {slope!r} as a slope. Given numbers, it must "
                "return numbers or None; pass any Value that it needs as an input."
            )
        return None if slope is None else float(slope)

    def _failure(self, error: Exception, numbers: Sequence[float]) -> Exception:
        call = f"{self.name}({_listed(numbers)})"
        if isinstance(error, OverflowError):
            return OverflowError(f"{call} is too large for a float. Scale its inputs down.")
        kind = ZeroDivisionError if isinstance(error, ZeroDivisionError) else ValueError
        return kind(f"{call} is undefined: {error}. Keep its inputs inside its domain.")

    def __repr__(self) -> str:
        return f"Op({self.name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        if self.is_built_in:
            return _built_in, (self.name,)
        fields = [self.name, self.function, self.rule, self.text, self.formula, None]
        return object.__new__, (Op,), fields


def _built_in(name: str) -> Op:
    return OPS[name]


def _listed(numbers: Sequence[float]) -> str:
    return ", ".join(map(repr, numbers[:6])) + (", …" if len(numbers) > 6 else "")


# Built-in operations of one or two inputs take the direct paths below. Each does what `Mode.apply`
# does, with the lists and calls written out, because those cost more than the arithmetic.


def _tuned_apart(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Give a closure its own copy of its code, which Python then tunes to the types it meets."""
    function.__code__ = function.__code__.replace()
    return function


def apply_to_one(op: Op, a: Value) -> Value:
    """The node for `op(a)`."""
    function, rule = op.function, op._float_rule
    if rule and current_mode() is EAGER:
        try:
            out = function(a._number)
            return make_value(out, op, (a,), rule(a._number, out))
        except (ArithmeticError, ValueError):
            pass  # the general path words the error
    return current_mode().apply(op, (a,))


def _method(name: str) -> Callable[[Value], Value]:
    """The one-input operation `name`, as a method."""
    return lambda a: apply_to_one(OPS[name], a)


def as_operator(op: Op, reflected: bool = False) -> Callable[[Value, Scalar], Value]:
    """A two-input operation as an operator of Values, such as `+`."""
    function, rule = op.function, op._float_rule

    @_tuned_apart
    def method(a: Value, b: Any) -> Any:
        if type(b) is not Value:
            if type(b) is int or (type(b) is float and b == b):
                b = make_constant(b * 1.0)  # quicker than float(b)
            elif isinstance(b, _OPERANDS) or _is_real(b):
                b = as_value(b)
            else:
                return NotImplemented  # an array, say, which applies us to each of its elements
        if reflected:
            a, b = b, a
        if current_mode() is EAGER:
            x, y, node = a._number, b._number, _allocate(*_A_VALUE)
            try:
                node._number = out = function(x, y)
                node.slopes = rule(x, y, out)
                node.op, node.inputs = op, (a, b)
                node.grad = node._sum = 0.0
                node.label, node.group, node._mark = "", (), None
                return node
            except (ArithmeticError, ValueError):
                pass  # the general path words the error
        return current_mode().apply(op, (a, b))

    return method


def _comparison(relation: Callable[[Any, Any], Any]) -> Callable[[Value, Scalar], bool]:
    return lambda a, b: current_mode().compare(relation, a, b)


# ---- Nodes -----------------------------------------------------------------------------------


class Value:
    """A number that records how it was computed.

    >>> x = Value(3, label="x")
    >>> y = x * x + 1
    >>> y.backward()
    >>> x
    Value(data=3.0, grad=6.0, label='x')
    """

    __slots__ = ("_mark", "_number", "_sum", "grad", "group", "inputs", "label", "op", "slopes")

    _number: float
    grad: float
    label: str
    group: tuple[str, ...]  # the parts that the node belongs to, outermost first
    op: Op | None  # None for a leaf
    inputs: tuple[Value, ...]
    slopes: Slopes  # as they were in the forward pass
    _mark: object  # left by the latest walk that came by
    _sum: float  # the grad while a pass adds it up; `backward` ignores a constant's
    _is_frozen = False  # whether training leaves it alone

    def __init__(self, data: float, label: str = "", *more: object, **named: object) -> None:
        if more or named or not isinstance(label, str):
            raise TypeError(f"a Value takes a number and a text label. {_USE_OP}")
        self._number, self.op = as_float(data), None
        self.inputs = self.slopes = ()
        self.grad = self._sum = 0.0
        self.label, self.group, self._mark = label, (), None

    @property
    def data(self) -> float:
        """The number itself. No gradient flows through what is computed from it."""
        return current_mode().read(self)

    @data.setter
    def data(self, number: float) -> None:
        current_mode().write(self, as_float(number))

    def backward(self) -> None:
        """Fill in `.grad`, the derivative of this Value, on every node that it depends on."""
        backward(self)

    def detach(self) -> Value:
        """A new leaf with the same data, so that no gradient flows back to this node."""
        return current_mode().detach(self)

    def flows(self) -> list[tuple[Value, float]]:
        """Each input that a gradient flows to, with its slope."""
        pairs = zip(self.inputs, self.slopes, strict=True)
        return [(x, slope) for x, slope in pairs if slope is not None and type(x) is not Constant]

    def is_stale(self) -> bool:
        """Whether `.data` was edited, so that this node no longer follows from its inputs."""
        if self.op is None:
            return False
        numbers = [source._number for source in self.inputs]
        try:
            out = self.op.evaluate(numbers)
        except (ArithmeticError, ValueError):
            return True
        now, then = (out, self.op.slopes(numbers, out)), (self._number, self.slopes)
        return now != then and repr(now) != repr(then)  # as text, NaN matches NaN

    def describe(self) -> str:
        """How an error message refers to this node."""
        numbers = [source._number for source in self.inputs]
        what = f"{self.op.name}({_listed(numbers)})" if self.op else repr(self._number)
        return f"{self.label} = {what}" if self.label else what

    if TYPE_CHECKING:  # ops.py makes these from its table, with `as_operator`

        def __add__(self, other: Scalar) -> Value: ...

        __sub__ = __mul__ = __truediv__ = __pow__ = __add__
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rpow__ = __add__

    __neg__, __abs__ = _method("neg"), _method("abs")

    exp, expm1, log, log1p = _method("exp"), _method("expm1"), _method("log"), _method("log1p")
    sin, cos, tan, atan = _method("sin"), _method("cos"), _method("tan"), _method("atan")
    sqrt, erf, tanh, sigmoid = _method("sqrt"), _method("erf"), _method("tanh"), _method("sigmoid")
    softplus, relu, leaky_relu = _method("softplus"), _method("relu"), _method("leaky_relu")

    def __pos__(self) -> Value:
        return self

    # NumPy's functions look for methods under NumPy's own names.
    arctan, fabs, conjugate = atan, __abs__, __pos__

    def arctan2(self, x: Scalar) -> Value:
        return OPS["atan2"](self, x)

    def hypot(self, other: Scalar) -> Value:
        return OPS["hypot"](self, other)

    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __hash__ = object.__hash__

    # Two Values are equal only if they are one node, so that `p in parameters` is right.
    def __eq__(self, other: Any) -> bool:
        return self is other if isinstance(other, Value) else self._compare(operator.eq, other)

    def __ne__(self, other: Any) -> bool:
        return self is not other if isinstance(other, Value) else self._compare(operator.ne, other)

    def _compare(self, relation: Callable[[Any, Any], Any], other: Any) -> bool:
        return current_mode().compare(relation, self, other) if _is_real(other) else NotImplemented

    def __bool__(self) -> bool:
        return bool(self.data)

    def __float__(self) -> NoReturn:
        name = self.label if self.label.isidentifier() else "v"
        raise TypeError(
            f"float(), round() and math's functions would cut the graph at {self.describe()}. "
            f"Use a method such as {name}.exp(), or {name}.data for the plain number."
        )

    def __int__(self, digits: int = 0) -> NoReturn:
        self.__float__()

    __round__ = __int__

    def __format__(self, spec: str) -> str:
        return format(self.data, spec) if spec else repr(self)

    def __repr__(self) -> str:
        label = f", label={self.label!r}" if self.label else ""
        return f"{type(self).__name__}(data={self._number!r}, grad={self.grad!r}{label})"

    # What micrograd programs ask of a node.
    @property
    def _prev(self) -> set[Value]:
        return set(self.inputs)

    @property
    def _op(self) -> str:
        return _MICROGRAD_NAMES.get(self.op.name, self.op.name) if self.op else ""

    def _no_closures(self, *_: object) -> NoReturn:
        raise AttributeError(f"a Value has no _backward closure. {_USE_OP}")

    _backward = property(_no_closures, _no_closures)

    # Python would copy and pickle a graph recursively, so both go through a flat list instead.
    def _fields(self) -> tuple[Any, ...]:
        return type(self), self._number, self.op, self.slopes, self.grad, self.label, self.group

    def __copy__(self) -> Value:
        return _restore(self._fields(), self.inputs)

    def __deepcopy__(self, copies: dict[int, Any]) -> Value:
        for node in topological_order(self, skip=copies):
            for source in node.inputs:
                if id(source) not in copies:  # a constant
                    copies[id(source)] = _restore(source._fields())
            copies[id(node)] = _restore(node._fields(), [copies[id(x)] for x in node.inputs])
        return copies[id(self)]  # type: ignore[no-any-return]

    def __reduce__(self) -> tuple[Any, ...]:
        if not self.inputs:
            return _restore, (self._fields(),)
        # Leaves are pickled as objects, so they stay shared with a model in the same pickle.
        inner = [node for node in topological_order(self) if node.inputs]
        index = {node: i for i, node in enumerate(inner)}
        return _restore_graph, (
            [(n._fields(), [index.get(x, x) for x in n.inputs]) for n in inner],
        )


class Constant(Value):
    """A plain number that was used as an operand. It is drawn, but it gets no gradient."""

    __slots__ = ()


Scalar = Value | float

_allocate = object.__new__  # a third quicker when its argument comes packed in a tuple
_A_VALUE = (Value,)
_OPERANDS = (Value, complex, str, list, tuple, type(None))  # all but Value get our own TypeError
_MICROGRAD_NAMES = {"add": "+", "sub": "-", "mul": "*", "div": "/", "pow": "**", "relu": "ReLU"}
_USE_OP = "To add an operation, declare it with Op(name, function, rule)."


@cache
def node_maker(kind: type) -> Callable[..., Value]:
    """A function that makes nodes of this kind, from parts that need no checking."""
    packed = (kind,)

    @_tuned_apart
    def make(
        number: float, op: Op | None = None, inputs: tuple[Value, ...] = (), slopes: Slopes = ()
    ) -> Value:
        node: Value = _allocate(*packed)
        node._number, node.op = number, op
        node.inputs, node.slopes = inputs, slopes
        node.grad = node._sum = 0.0
        node.label, node.group, node._mark = "", (), None
        return node

    return make


make_value, make_constant = node_maker(Value), node_maker(Constant)


def _restore(fields: tuple[Any, ...], inputs: Sequence[Value] = ()) -> Value:
    kind, number, op, slopes, *notes = fields
    node = node_maker(kind)(number, op, tuple(inputs), slopes)
    node.grad, node.label, node.group = notes
    return node


def _restore_graph(records: list[tuple[tuple[Any, ...], list[int | Value]]]) -> Value:
    nodes: list[Value] = []
    for fields, inputs in records:
        nodes.append(_restore(fields, [nodes[x] if isinstance(x, int) else x for x in inputs]))
    return nodes[-1]


def _is_real(thing: Any) -> bool:
    if isinstance(thing, (float, int, Real, Decimal)):
        return True
    kind = getattr(getattr(thing, "dtype", None), "kind", None)  # NumPy's bool is not a Real
    return kind in ("b", "i", "u", "f") and thing.shape == ()


def as_float(number: Any) -> float:
    """Any real number as a float, or an error that says what to pass in its place."""
    if type(number) is not float:
        if isinstance(number, Value):
            raise TypeError("expected a number, but got a Value. Use it as it is, or its .data.")
        if not _is_real(number):
            raise TypeError(
                f"expected one real number, but got {type(number).__name__} {number!r:.40}. "
                "Convert text with float(), and make one Value for each item of a list or array."
            )
        number = float(number)
    if number != number:
        raise ValueError("NaN is not a number to compute with. Drop or fill in the missing value.")
    return number  # type: ignore[no-any-return]


def as_value(operand: Scalar) -> Value:
    """A Value as it is, and a plain number as a `Constant`."""
    return operand if isinstance(operand, Value) else make_constant(as_float(operand))


# ---- Modes -----------------------------------------------------------------------------------


class Mode:
    """What using a Value does. This one computes and records; a subclass can do otherwise."""

    def apply(self, op: Op, inputs: tuple[Value, ...]) -> Value:
        numbers = [source._number for source in inputs]
        out = op.evaluate(numbers)
        return make_value(out, op, inputs, op.slopes(numbers, out))

    def detach(self, node: Value) -> Value:
        return make_value(node._number)

    def read(self, node: Value) -> float:
        return node._number

    def write(self, node: Value, number: float) -> None:
        node._number = number

    def compare(self, relation: Callable[[Any, Any], Any], a: Value, b: Scalar) -> bool:
        return relation(a._number, b._number if isinstance(b, Value) else b)  # type: ignore[no-any-return]

    def without_grad(self) -> Mode:
        """The mode that `no_grad` switches to."""
        return _NO_GRAD

    def with_grad(self) -> Mode:
        """The mode for code that needs a graph even inside `no_grad`."""
        return EAGER


class _NoGrad(Mode):
    def apply(self, op: Op, inputs: tuple[Value, ...]) -> Value:
        return make_value(op.evaluate([source._number for source in inputs]))


EAGER, _NO_GRAD = Mode(), _NoGrad()


_mode = ContextVar("mode", default=EAGER)  # each thread has its own
current_mode = _mode.get


@contextmanager
def using(mode: Mode) -> Iterator[None]:
    """Run a block in `mode`, in this thread only."""
    before = current_mode()
    _mode.set(mode)
    try:
        yield
    finally:
        _mode.set(before)


@contextmanager
def no_grad() -> Iterator[None]:
    """Compute without recording a graph, in this thread only. Also works as a decorator."""
    with using(current_mode().without_grad()):
        yield
