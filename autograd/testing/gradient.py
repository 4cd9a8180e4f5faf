"""Check the gradient of a function at one point."""

import math
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from gradwalk.autograd.core import EAGER, no_grad, undefined_gradient, using
from gradwalk.autograd.engine import Value, as_value, chain_rule, topological_order
from gradwalk.autograd.testing import blame
from gradwalk.autograd.testing.curve import Curve
from gradwalk.autograd.testing.estimate import KINK
from gradwalk.autograd.testing.report import Report
from gradwalk.autograd.testing.subject import Function, Subject, result_as_float
from gradwalk.autograd.testing.verdict import Row, judge


def check_gradient(f: Function, at: Any, gradient: Function | None = None) -> Report:
    """Compare a gradient with what nudging each input does to `f`. No step or tolerance is needed.

    `at` is a number or a sequence of numbers, which become f's arguments. It can also be a
    model's parameters, for an `f` without arguments: they are nudged in place and restored.

    `gradient` takes the same arguments as `f` and returns one slope per input. Then `f` may be any
    function of floats. Without `gradient`, `f` gets Values, and the engine's gradient is checked.

    >>> check_gradient(lambda x, y: x * y.sin(), [2, 3]).verdict
    'pass'
    >>> report = check_gradient(lambda x: x**2, 3, gradient=lambda x: x)
    >>> report.verdict, report.rows[0].note
    ('fail', 'half the true value')
    """
    if not (gradient is None or callable(gradient)):
        raise TypeError("gradient must be a function. For known slopes, pass `lambda *x: slopes`.")
    subject = Subject(f, at, gives_values=gradient is None)
    with subject.preserved(), using(EAGER):
        report = _check(subject, gradient)
        is_model = subject.style == "closure" and len(report.rows) > 3
        if is_model and report.verdict == "inconclusive" and any(map(_is_on_kink, report.rows)):
            return _beside_kinks(report, subject, gradient)
        return report


def assert_gradient(
    f: Function, at: Any, gradient: Function | None = None, *, allow_inconclusive: bool = False
) -> None:
    """`check_gradient` for a test: raise an AssertionError with the table unless it passes."""
    __tracebackhide__ = True  # pytest ends the traceback in the caller
    require_pass(check_gradient(f, at, gradient), allow_inconclusive)


def require_pass(report: Report, allow_inconclusive: bool) -> None:
    __tracebackhide__ = True
    if report.verdict == "fail":
        raise AssertionError(str(report))
    if report.verdict == "inconclusive" and not allow_inconclusive:
        raise AssertionError(f"{report}\nCheck at another point, or pass allow_inconclusive=True.")


def _check(subject: Subject, gradient: Function | None) -> Report:
    if gradient is None:
        return _check_engine(subject)
    return _compare(subject, subject.value(), subject.claims(gradient))


def _is_on_kink(row: Row) -> bool:
    return row.verdict == "inconclusive" and row.note.startswith(KINK) and math.isfinite(row.claim)


def _beside_kinks(report: Report, subject: Subject, gradient: Function | None) -> Report:
    """Settle a model's kinks by a check close by. Biases that start at 0 put ReLUs right on one."""
    for i, leaf in enumerate(subject.leaves):
        leaf.data += 1e-4 * math.sin(i + 1)
    try:
        beside = _check(subject, gradient)
    except (ArithmeticError, ValueError):  # that left f's domain
        return report
    if beside.verdict == "fail":
        return replace(beside, causes=("This is a point just beside a kink.", *beside.causes))
    rows = [
        replace(row, verdict="pass", note=f"{row.note}; it passes just beside it")
        if _is_on_kink(row) and near.verdict == "pass"
        else row
        for row, near in zip(report.rows, beside.rows, strict=True)
    ]
    return replace(report, rows=tuple(rows))


def _compare(subject: Subject, y: float, claims: list[float]) -> Report:
    if not math.isfinite(y):
        return _undecided(subject, claims, f"f is {y} here. Choose a point inside its domain.")
    if not all(math.isclose(subject.value(), y, rel_tol=1e-6) for _ in range(3)):
        reason = "f gives another result each time. Fix its random seed and its batch inside f."
        return _undecided(subject, claims, reason)
    with no_grad():
        # Nudges need no graph, and run faster without one, unless f itself calls `backward`.
        needs_graph = subject.value() != y
    curves = [Curve(subject.along(i), leaf.data, y) for i, leaf in enumerate(subject.leaves)]
    with nullcontext() if needs_graph else no_grad():
        return Report(tuple(judge(subject.names, curves, claims)))


def _undecided(subject: Subject, claims: list[float], reason: str) -> Report:
    rows = (
        Row(name, leaf.data, claim, math.nan, math.inf, "inconclusive")
        for name, leaf, claim in zip(subject.names, subject.leaves, claims, strict=True)
    )
    return Report(tuple(rows), (reason,))


def _check_engine(subject: Subject) -> Report:
    result = _run_on_values(subject)
    y = result_as_float(result)
    root = _root(result, y)
    if root.op and root is subject.call(subject.f):
        raise ValueError("f returns a Value that was computed earlier. Compute it inside f.")
    order = topological_order(root)
    grads = chain_rule(order)
    report = _compare(subject, y, [grads.get(leaf, 0.0) for leaf in subject.leaves])
    undefined = [leaf for leaf in subject.leaves if math.isnan(grads.get(leaf, 0.0))]
    if report.verdict == "fail":
        report = _explained(report, subject, root, has_gradient=not undefined)
    errors = [f"backward() raises: {undefined_gradient(order, leaf)}" for leaf in undefined[:1]]
    return replace(report, causes=(*report.causes, *errors))


def _run_on_values(subject: Subject) -> Any:
    try:
        return subject.call(subject.f)
    except TypeError as error:
        if subject.style != "closure":
            error.add_note("Without gradient=, f gets Values. With it, f gets plain floats.")
        raise


def _root(result: Any, y: float) -> Value:
    """The node that f returned, even as the one item of a list, or else a stand-in for it."""
    while isinstance(result, list | tuple) or getattr(result, "dtype", None) == "O":
        result = result.item() if hasattr(result, "item") else result[0]
    return result if isinstance(result, Value) else as_value(0.0 if math.isnan(y) else y)


def _explained(report: Report, subject: Subject, root: Value, has_gradient: bool) -> Report:
    """The failed report, with its causes."""
    failed = [i for i, row in enumerate(report.rows) if row.verdict == "fail"]
    nodes = blame.downstream(root, [subject.leaves[i] for i in failed])
    causes = [blame.describe_wrong_rule(*item) for item in blame.wrong_rules(nodes).items()]
    cuts = (blame.find_cut(subject, root, i) for i in failed[:: math.ceil(len(failed) / 3)])
    if cut := next(filter(None, cuts), None):
        causes.append(cut)
    if causes or not has_gradient:
        return replace(report, causes=tuple(causes))
    if (kink := blame.find_kink(nodes)) is not None:
        cause = (
            f"The gradient passes through a kink at {kink.describe()}, whose slope is a convention."
        )
        return replace(report, causes=(cause,))
    if any(node.op and not node.op.is_built_in for node in nodes):
        return replace(report, causes=("No single rule can be shown wrong at these inputs.",))
    # The chain rule over right slopes is right, so the disagreement is not the engine's mistake.
    rows = [
        replace(row, verdict="inconclusive", note="") if row.verdict == "fail" else row
        for row in report.rows
    ]
    cause = "Every rule is right and the graph is whole, so f or its gradient is lost in rounding."
    return Report(tuple(rows), (cause,))
