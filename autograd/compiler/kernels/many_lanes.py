"""The kernel that runs a program on many examples at once, one in each lane."""

import math
from typing import Any

from numba import cfunc

from gradwalk.autograd.compiler import opcodes as oc
from gradwalk.autograd.compiler.kernels import simd
from gradwalk.autograd.compiler.kernels.library import from_library
from gradwalk.autograd.compiler.kernels.products import add_outer, multiply
from gradwalk.autograd.compiler.kernels.simd import (
    absolute,
    across,
    called,
    fma,
    greater,
    inlined,
    load,
    shifted,
    splat,
    store,
    unequal,
    where,
)
from gradwalk.autograd.compiler.opcodes import VECTOR

# ln 2 in two parts. The first is short enough that its multiples are exact.
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_TAYLOR = tuple(1 / math.factorial(n) for n in range(14))


@inlined
def _four_terms(r: Any, r2: Any, c: tuple[float, ...]) -> Any:
    return fma(fma(splat(c[3]), r, splat(c[2])), r2, fma(splat(c[1]), r, splat(c[0])))


@inlined
def _split_exp(x: Any) -> tuple[Any, Any]:
    """(k, p), where k is whole and exp(x) = 2ᵏ·(1 + p)."""
    k = simd.rounded(x * splat(1 / math.log(2)))
    r = fma(k, splat(-_LN2_LOW), fma(k, splat(-_LN2_HIGH), x))
    # The series is summed as a tree, so that few of its steps wait for each other.
    r2 = r * r
    r4 = r2 * r2
    low, middle = _four_terms(r, r2, _TAYLOR[2:6]), _four_terms(r, r2, _TAYLOR[6:10])
    high = _four_terms(r, r2, _TAYLOR[10:])
    return k, fma(fma(fma(high, r4, middle), r4, low), r2, r)


@inlined
def _exp(x: Any) -> Any:
    low, high = splat(-750.0), splat(750.0)
    x = where(greater(low, x), low, x)
    k, p = _split_exp(where(greater(x, high), high, x))
    half = simd.rounded(k * splat(0.5))  # 2ᵏ itself need not be a float
    return (p + splat(1.0)) * simd.two_to_the(half) * simd.two_to_the(k - half)


@inlined
def _squash(op: int, out: Any, twin: Any, xs: Any, lanes: int) -> None:
    """SIGMOID or TANH, and the sech² that goes with it. For SECH2, only the latter."""
    one, low, rate = splat(1.0), splat(-750.0), splat(-1.0 if op == oc.SIGMOID else -2.0)
    for i in range(0, lanes, VECTOR):
        x = load(xs, i)
        exponent = absolute(x) * rate
        k, p = _split_exp(where(greater(low, exponent), low, exponent))
        scale = simd.two_to_the(k + splat(64.0)) * splat(2.0**-64)
        small = fma(scale, p, scale)
        share = one / (one + small)
        store(twin, i, splat(4.0) * small * (share * share))
        if op == oc.SIGMOID:
            store(out, i, where(greater(splat(0.0), x), small, one) * share)
        elif op == oc.TANH:
            store(out, i, simd.copysign(fma(scale, p, scale - one) * share, x))


@inlined
def _arithmetic(op: int, out: Any, a: Any, b: Any, c: Any, lanes: int) -> None:
    each, zero = range(0, lanes, VECTOR), splat(0.0)
    if op == oc.COPY:
        for i in each:
            store(out, i, load(a, i))
    elif op == oc.ADD:
        for i in each:
            store(out, i, load(a, i) + load(b, i))
    elif op == oc.SUB:
        for i in each:
            store(out, i, load(a, i) - load(b, i))
    elif op == oc.MUL:
        for i in each:
            store(out, i, load(a, i) * load(b, i))
    elif op == oc.MUL_ADD:
        for i in each:
            store(out, i, load(a, i) * load(b, i) + load(c, i))
    elif op == oc.ABS:
        for i in each:
            store(out, i, absolute(load(a, i)))
    elif op == oc.RELU:
        for i in each:
            x = load(a, i)
            store(out, i, where(simd.at_least(zero, x), zero, x))
    elif op == oc.MAX:
        for i in each:
            x, y = load(a, i), load(b, i)
            store(out, i, where(unequal(y, y), y, where(greater(y, x), y, x)))
    elif op == oc.MIN:
        for i in each:
            x, y = load(a, i), load(b, i)
            store(out, i, where(unequal(y, y), y, where(greater(x, y), y, x)))
    elif op == oc.WHERE:
        for i in each:
            store(out, i, where(load(a, i), load(b, i), load(c, i)))
    elif op == oc.IF_GREATER:
        for i in each:
            store(out, i, where(greater(load(a, i), load(b, i)), load(c, i), zero))
    elif op == oc.GREATER:
        for i in each:
            store(out, i, greater(load(a, i), load(b, i)))
    elif op == oc.AT_LEAST:
        for i in each:
            store(out, i, simd.at_least(load(a, i), load(b, i)))
    elif op == oc.EQUAL:
        for i in each:
            store(out, i, simd.equal(load(a, i), load(b, i)))
    else:
        for i in each:
            store(out, i, unequal(load(a, i), load(b, i)))


@called
def _function(op: int, out: Any, a: Any, b: Any, c: Any, lanes: int) -> None:
    each = range(0, lanes, VECTOR)
    if op == oc.DIV:
        for i in each:
            store(out, i, load(a, i) / load(b, i))
    elif op == oc.SQUARE:
        for i in each:
            store(out, i, load(a, i) * load(a, i))
    elif op == oc.SQRT:
        for i in each:
            store(out, i, simd.sqrt(load(a, i)))
    elif op == oc.EXP:
        for i in each:
            store(out, i, _exp(load(a, i)))
    elif op <= oc.TANH:
        _squash(op, out, out if op == oc.SECH2 else b, a, lanes)
    else:
        for i in range(lanes):
            out[i] = from_library(op, a[i], b[i], c[i])


@inlined
def _sum(out: Any, code: Any, first: int, count: int, slots: Any, lanes: int, width: int) -> None:
    for lane in range(0, lanes, VECTOR):
        total = lost = splat(0.0)
        for i in range(first, first + count):
            term = load(slots, code[i] * width + lane)
            after = total + term
            taken = after - total
            lost = lost + ((total - (after - taken)) + (term - taken))
            total = after
        store(out, lane, total + lost)


@inlined
def _total(numbers: Any, lanes: int) -> Any:
    total = splat(0.0)
    for i in range(0, lanes, VECTOR):
        total = total + load(numbers, i)
    return total


@simd.cached(cfunc, simd.KERNEL)
def run(
    code: Any, length: int, slots: Any, lanes: int, width: int, weights: Any, grads: Any
) -> float:
    checked = splat(0.0)  # the sum of the results that must be finite
    for at in range(0, length * oc.ROW, oc.ROW):
        op, o, a, b, c = code[at], code[at + 1], code[at + 2], code[at + 3], code[at + 4]
        out, x = shifted(slots, o * width), shifted(slots, a * width)
        y, z, k = shifted(slots, b * width), shifted(slots, c * width), code[at + 5]
        if op <= oc.UNEQUAL:
            _arithmetic(op, out, x, y, z, lanes)
        elif op <= oc.SUM:
            if op == oc.SUM:
                _sum(out, code, a, b, slots, lanes, width)
            else:
                _function(op, out, x, y, z, lanes)
            if op >= oc.DIV:
                checked = checked + _total(out, lanes)
        elif op <= oc.PRODUCT_BACK:
            forward, n = op == oc.PRODUCT, code[at + 6]
            down, along, rows, count = (k, 1, c, k) if forward else (1, k, n, c)
            total = multiply(out, x, shifted(weights, b), down, along, rows, count, lanes, width)
            if forward:
                checked = checked + total
        elif op == oc.PRODUCT_GRAD:
            add_outer(shifted(grads, b), out, x, c, k, lanes, width)
        elif op == oc.BROADCAST:
            for i in range(0, lanes, VECTOR):
                store(out, i, splat(weights[a]))
        elif op == oc.REDUCE:
            grads[a] += across(_total(out, lanes))
        elif op == oc.ALIAS:
            weights[o] = weights[a]
        else:
            grads[a], grads[o] = grads[a] + grads[o], 0.0
    return across(checked - checked)  # type: ignore[no-any-return]
