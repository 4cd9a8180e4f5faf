"""Check an operation's rule over a range of inputs."""

import inspect
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from gradwalk.autograd.core import GradientError, Op, as_float
from gradwalk.autograd.testing.gradient import check_gradient, require_pass
from gradwalk.autograd.testing.report import Report
from gradwalk.autograd.testing.verdict import Row
from gradwalk.autograd.transforms import grad

Range = Sequence[float] | float


def check_op(op: Op, *ranges: Range, order: int = 2, points: int = 12) -> Report:
    """Check the derivatives of `op` up to `order`, at `points` points spread over the ranges.

    Give each input a range (low, high), or a number to hold it at. The default is (-3, 3).

    >>> cube = Op("cube", lambda x: x**3, lambda x, out: (3 * x * x,))
    >>> check_op(cube, (-10, 10)).verdict
    'pass'
    """
    if not isinstance(op, Op):
        raise TypeError(f"check_op takes an Op, not {op!r}. For a function, use check_gradient.")
    if min(order, points) < 1:
        raise ValueError(f"order and points must be 1 or more, not {order} and {points}")
    ranges = _one_per_input(op, ranges)
    free = [i for i, span in enumerate(ranges) if np.ndim(span)]
    if not free:
        raise ValueError("every input is held at a number. Give a range as a pair: (low, high).")
    rng = np.random.default_rng(0)
    table = np.column_stack([_spread(span, points, rng) for span in ranges]).tolist()
    reports = []
    for depth in range(order):
        for taken in combinations_with_replacement(range(len(free)), depth):
            reports += [_check_at(op, point, free, taken) for point in table]
        if any(report.verdict == "fail" for report in reports):
            break  # higher derivatives of a wrong rule would only repeat the news
    causes = next((report.causes for report in reports if report.verdict == "fail"), ())
    return Report(tuple(row for report in reports for row in report.rows), causes)


def assert_op(
    op: Op, *ranges: Range, order: int = 2, points: int = 12, allow_inconclusive: bool = False
) -> None:
    """`check_op` for a test: raise an AssertionError with the table unless it passes."""
    __tracebackhide__ = True  # pytest ends the traceback in the caller
    require_pass(check_op(op, *ranges, order=order, points=points), allow_inconclusive)


def _check_at(op: Op, point: list[float], free: list[int], taken: tuple[int, ...]) -> Report:
    """Check the gradient of the derivative that is `taken` along some of the free inputs."""

    def arguments(moving: Sequence[Any]) -> list[Any]:
        given = dict(zip(free, moving, strict=True))
        return [given.get(i, x) for i, x in enumerate(point)]

    def recorded_slope(*moving: float) -> float:
        numbers = arguments(moving)
        return op.slopes(numbers, op.evaluate(numbers))[free[taken[0]]] or 0.0

    at = [point[i] for i in free]
    f = reduce(grad, taken, lambda *moving: op(*arguments(moving)))
    try:
        # Nudging floats is many times quicker, but only a graph can show the cause of a failure.
        report = check_gradient(
            recorded_slope if len(taken) == 1 else f, at, grad(f, range(len(at)))
        )
        report = check_gradient(f, at) if report.verdict == "fail" else report
    except GradientError:
        report = check_gradient(f, at)
    except TypeError as error:
        if taken:
            error.add_note("To check only first derivatives, pass order=1.")
        raise

    def renamed(row: Row, last: int) -> Row:
        if len(point) == 1:
            return replace(row, name=op.name + "′" * (len(taken) + 1))
        partials = "".join(f"∂{free[i] + 1}" for i in (*taken, last))
        return replace(row, name=f"{partials} {op.name}({', '.join(f'{x:.4g}' for x in point)})")

    return replace(report, rows=tuple(map(renamed, report.rows, range(len(free)))))


def _one_per_input(op: Op, ranges: tuple[Range, ...]) -> tuple[Range, ...]:
    """The ranges as given, or the default for each input that the rule names."""
    signature = inspect.signature(op.rule)
    if not ranges:
        required = [p for p in signature.parameters.values() if p.default is p.empty]
        is_variadic = any(p.kind is p.VAR_POSITIONAL for p in required)
        return ((-3.0, 3.0),) * (3 if is_variadic else len(required) - 1)
    try:
        signature.bind(*ranges, "out")
    except TypeError:
        raise TypeError(
            f"the rule of {op.name} takes {signature}, but {len(ranges)} ranges were given. "
            "Give one per input, each as a pair: (low, high)."
        ) from None
    return ranges


def _spread(span: Any, count: int, rng: np.random.Generator) -> Any:
    """One number from each of `count` slices of a range, in random order."""
    if not np.ndim(span):
        return np.full(count, as_float(span))
    if len(span) != 2 or not -np.inf < span[0] < span[1] < np.inf:
        raise ValueError(f"a range is a pair of finite numbers (low, high), not {span!r}")
    low, high = map(as_float, span)
    shares = (np.arange(count) + rng.uniform(0.05, 0.95, count)) / count
    shares = shares if count == 1 else rng.permutation(shares)
    if np.sign(low) == np.sign(high) and not 0.01 < high / low < 100:
        return np.sign(low) * abs(low) ** (1 - shares) * abs(high) ** shares  # slices by decade
    return low * (1 - shares) + high * shares
