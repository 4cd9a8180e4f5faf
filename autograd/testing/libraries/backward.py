"""Check a library's backward pass, with several incoming gradients.

Nudges in float32 give only a few digits of a slope. So a float32 function is also run in float64,
as its *twin*. If the twin's gradient is the same but for rounding, it is judged in its place.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gradwalk.autograd.testing.compare import Inputs, compare
from gradwalk.autograd.testing.kinks import settling_kinks
from gradwalk.autograd.testing.layout import Function, Layout
from gradwalk.autograd.testing.libraries.library import Library, TensorSubject
from gradwalk.autograd.testing.nested import flat, floats, tips
from gradwalk.autograd.testing.report import Report, name_of, unread
from gradwalk.autograd.testing.verdict import PRECISION

_FACTORS = (-2.0, 0.25)  # for the incoming gradient. A power of 2 changes no rounding.
_DOUBLE = float(np.finfo(float).eps)


def check(
    library: Library, f: Function, at: Any, gradient: Function | None, args: tuple[Any, ...]
) -> Report:
    """`check_gradient` for a function of a library's arrays."""
    layout = Layout(library.signature(f), at, args, library.is_tensor)
    parts = [part for part in layout.parts if part.size]
    if any(map(library.is_tensor, tips(at))):  # plain numbers alone all become tensors
        parts = [
            part
            for part in parts
            if library.is_variable(part.source)
            or (gradient is not None and all(isinstance(item, float) for item in flat(part.source)))
        ]
    if not parts:
        raise TypeError(
            f"at holds no real floats, and {library.name} has no gradient for integers. "
            "Write 2.0 in place of 2, or convert the array to floats."
        )
    subject = TensorSubject(library, f, layout, parts)
    with library.keeping_state():
        if gradient is not None:
            report = settling_kinks(subject, lambda only: _check_claim(subject, gradient, only))
            checked = name_of(gradient)
        else:
            subject = _without_constants(subject)
            report = settling_kinks(subject, lambda only: _check_backward(subject, only))
            checked = f"{library.name}'s backward pass, with several incoming gradients"
            if subject.weights.size > 1:
                checked += f", on a randomly weighted sum of f's {subject.weights.size} outputs"
    if held := [part.name for part in layout.parts if part.size and part not in subject.parts]:
        checked += f". Not checked, for want of a gradient: {', '.join(held)}"
    return replace(report, checked=checked)


def _without_constants(subject: TensorSubject) -> TensorSubject:
    """Hold still each input, such as a mask, for which neither the user nor f wants a gradient."""
    library, sources = subject.library, [part.source for part in subject.parts]
    weights = _incoming(*subject.differentiable_outputs())
    parts = [
        part
        for part, grad in zip(subject.parts, subject.backward(weights), strict=True)
        if grad is not None or not library.is_optional(part.source, sources)
    ]
    if len(parts) < len(subject.parts):
        subject = TensorSubject(library, subject.f, subject.layout, parts)
    subject.weights = weights
    return subject


def _incoming(outputs: Any, epsilon: float) -> Any:
    """A gradient for the outputs. Its entries differ, so a rule that mixes them up is caught."""
    if outputs.size == 1:
        return np.ones(1)
    weights = np.random.default_rng(0).uniform(0.5, 2, outputs.size)
    weights = np.round(weights / 2 / epsilon) * 2 * epsilon  # exact in the outputs' own type
    weights[1::3] *= -1
    # A huge output must not drown the rest of the sum.
    sizes = np.maximum(abs(np.nan_to_num(outputs)), 1)
    return weights / 2 ** np.floor(np.log2(np.maximum(sizes / np.median(sizes) / 100, 1)))


def _check_claim(subject: TensorSubject, gradient: Function, only: Inputs) -> Report:
    return _judged(subject, lambda: subject.claims(gradient), only)


def _check_backward(subject: TensorSubject, only: Inputs) -> Report:
    def claims(factor: float = 1.0) -> Any:
        grads = zip(subject.backward(factor * subject.weights), subject.parts, strict=True)
        blocks = [np.zeros(part.size) if grad is None else grad for grad, part in grads]
        return np.concatenate(blocks)[None] / factor

    report, usual = _judged(subject, claims, only), claims()
    for factor in _FACTORS:
        scaled = claims(factor)
        if np.allclose(scaled, usual, 1e-7, 0, equal_nan=True):
            continue
        if report.verdict != "fail":
            other = _judged(subject, partial(claims, factor), only)
            report = other if report or other.verdict == "fail" else report
        if report.verdict == "fail":
            is_ignored = np.array_equal(scaled * factor, usual)
            fault = "ignores" if is_ignored else "is not proportional to"
            cause = (
                f"The backward pass {fault} the incoming gradient: multiplying that by {factor:g} "
                "should do the same to the result. A rule returns its slope times that gradient."
            )
            return replace(report, causes=(cause, *report.causes))
    grads = zip(subject.backward(subject.weights), subject.parts, strict=True)
    cut = [part for grad, part in grads if grad is None]
    if report and len(cut) == len(subject.parts):
        return unread(report)
    for part in cut:
        if any(row.verdict == "fail" for row in report.rows[subject.spans[part]]):
            cause = (
                f"No gradient reaches {part.name}. Look for detach(), .item(), no_grad(), "
                "or a backward that returns None for it."
            )
            return replace(report, causes=(*report.causes, cause))
    return report


def _judged(subject: TensorSubject, get_claims: Callable[[], Any], only: Inputs) -> Report:
    """The report on the claims that `get_claims` makes at the subject's inputs."""
    library = subject.library
    tensors = {
        part: library.tensor(subject.x[span], part.source) for part, span in subject.spans.items()
    }
    subject.x[:] = floats(list(map(library.numbers, tensors.values())), "at")  # as f gets them
    epsilon = max(map(library.epsilon, [*tensors.values(), *tips(subject.call(subject.f))]))
    claims = get_claims()
    if epsilon <= _DOUBLE:
        return compare(subject, claims, only)
    twin = _twin(subject, get_claims, epsilon)
    if twin is None:
        return compare(subject, claims, only, is_single=True)
    exact, rounding = twin
    is_rounded = abs(claims - exact) <= rounding
    with _wide(subject):
        report = compare(subject, np.where(is_rounded, exact, claims), only, is_single=True)
    pairs = zip(report.rows, claims.ravel().tolist(), strict=True)
    rows = tuple(replace(row, claim=claim) for row, claim in pairs)
    for row, wide in zip(rows, exact.flat, strict=True):
        if row.verdict == "fail" and abs(wide - row.estimate) < 1e-7 * abs(wide) > 0:
            cause = f"In float64, the claim for {row.name} is right. It is lost at lower precision."
            return Report(rows, (*report.causes, cause))
    return replace(report, rows=rows)


def _twin(
    subject: TensorSubject, get_claims: Callable[[], Any], epsilon: float
) -> tuple[Any, Any] | None:
    """The claims in float64, and how far rounding may take the real ones from those.

    It is None if f does not run in float64, or is another function there.
    """
    start, ys = subject.x.copy(), subject.outputs()
    try:
        with _wide(subject):
            exact, wide_ys = get_claims(), subject.outputs()
            # What rounding the inputs does is a measure of what rounding along the way does.
            subject.x *= 1 + epsilon * np.random.default_rng(0).uniform(-1, 1, start.size)
            sway, y_sway = abs(get_claims() - exact), abs(subject.outputs() - wide_ys)
    except Exception:  # each library has its own errors for a mixture of types
        return None
    finally:
        subject.x[:] = start
    height = abs(wide_ys)
    if subject.weights is not None:  # terms of the sum may cancel, but their errors do not
        height = np.array([abs(subject.weights * subject.differentiable_outputs()[0]).max()])
    error, unit = abs(ys - wide_ys), np.maximum(abs(start), 1)
    steepest = abs(np.nan_to_num(exact, posinf=0, neginf=0)).max(axis=1)
    if not (error <= max(1e-3, 30 * epsilon) * (height + steepest) + 100 * y_sway).all():
        return None
    rounding = max(PRECISION, 8 * epsilon) * steepest + 30 * np.nan_to_num(sway).max(axis=1)
    return exact, rounding[:, None] + 8 * (epsilon * height + error)[:, None] / unit


@contextmanager
def _wide(subject: TensorSubject) -> Iterator[None]:
    try:
        subject.is_wide = True
        yield
    finally:
        subject.is_wide = False
