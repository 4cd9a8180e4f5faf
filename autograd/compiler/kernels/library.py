"""The instructions that both kernels compute one number at a time, mostly with the C library."""

# ruff: noqa: E701 (the table has one instruction a line)

import math
from typing import Any

from gradwalk.autograd.compiler import opcodes as oc
from gradwalk.autograd.compiler.kernels.simd import called, inlined
from gradwalk.autograd.core import floats

_xlogy, _direction = inlined(floats.xlogy), inlined(floats.direction)


@called
def _monomial(c: float, x: float, p: float) -> float:
    """`floats.monomial`, which numba cannot compile because it catches exceptions."""
    if c == 0:
        return 0.0
    raised = 1.0 / (x * x) if p == -2 else 1.0 / math.sqrt(x) if p == -0.5 else math.pow(x, p)
    if 1e-300 < abs(raised) < 1e300 or (raised != raised and x != -math.inf):
        return c * raised
    root = math.pow(abs(x), p / 4)
    return (math.copysign(1.0, x) if p % 2 == 1 else 1.0) * c * root * root * root * root


@called
def look_up(
    code: Any, at: int, slots: Any, lanes: int, width: int, weights: Any, grads: Any
) -> Any:
    """TAKE or TAKE_GRAD. Returns NaN if an index is not in the table, and otherwise 0."""
    ys, indices, m = code[at + 1] * width, code[at + 2] * width, code[at + 4]
    for lane in range(lanes):
        index = slots[indices + lane]
        if not (0 <= index < code[at + 5] and index == int(index)):
            return math.nan
        row = code[at + 3] + int(index) * m
        for j in range(m):
            if code[at] == oc.TAKE:
                slots[ys + j * width + lane] = weights[row + j]
            else:
                grads[row + j] += slots[ys + j * width + lane]
    return 0.0


# fmt: off
@inlined
def from_library(op: int, a: float, b: float, c: float) -> Any:
    if op == oc.EXPM1:      return math.expm1(a)
    if op == oc.POW:        return math.pow(a, b)
    if op == oc.LOG:        return math.log(a)
    if op == oc.LOG1P:      return math.log1p(a)
    if op == oc.SIN:        return math.sin(a)
    if op == oc.COS:        return math.cos(a)
    if op == oc.TAN:        return math.tan(a)
    if op == oc.LOG2:       return math.log2(a)
    if op == oc.LOG10:      return math.log10(a)
    if op == oc.SINH:       return math.sinh(a)
    if op == oc.COSH:       return math.cosh(a)
    if op == oc.ASIN:       return math.asin(a)
    if op == oc.ACOS:       return math.acos(a)
    if op == oc.ASINH:      return math.asinh(a)
    if op == oc.ACOSH:      return math.acosh(a)
    if op == oc.ATANH:      return math.atanh(a)
    if op == oc.ATAN:       return math.atan(a)
    if op == oc.ATAN2:      return math.atan2(a, b)
    if op == oc.ERF:        return math.erf(a)
    if op == oc.HYPOT:      return math.hypot(a, b)
    if op == oc.MONOMIAL:   return _monomial(a, b, c)
    if op == oc.XLOGY:      return _xlogy(a, b)
    return _direction(a, b)
# fmt: on
