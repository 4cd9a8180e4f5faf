"""The training loop as native code: batching, the compiled model, and the optimiser."""

import math
import sys
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from gradwalk.autograd.compiler.kernels import simd
from gradwalk.autograd.compiler.kernels.simd import (
    VECTOR,
    called,
    floats_at,
    inlined,
    integers_at,
    shifted,
)

_LEAST_NORMAL = sys.float_info.min


@intrinsic  # type: ignore[untyped-decorator]
def _call(context: Any, at: Any, arguments: Any) -> Any:
    """Calls the compiler's kernel by its address, so that the two are compiled and cached apart."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        given = cgutils.unpack_tuple(builder, args[1])
        kind = ir.FunctionType(ir.DoubleType(), [arg.type for arg in given])
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), given)

    return types.float64(at, arguments), build


@inlined
def _faded(memory: float) -> float:
    """0 in place of a subnormal number, with which some processors compute many times slower.

    The memories of a dead neuron's weights would decay to one, and rounding would keep them there.
    """
    return 0.0 if abs(memory) < _LEAST_NORMAL else memory


@inlined
def _sgd(weights: Any, grads: Any, velocity: Any, count: int, settings: Any, keep: bool) -> None:
    lr, momentum, decay, _ = settings
    if keep or momentum:  # without momentum, only the last velocity is ever seen
        for i in range(count):
            speed = momentum * velocity[i] + (grads[i] + decay * weights[i])
            weights[i] -= lr * speed
            velocity[i], grads[i] = _faded(speed), 0.0
    else:
        for i in range(count):
            weights[i] -= lr * (grads[i] + decay * weights[i])
            grads[i] = 0.0


@called
def _adam(
    weights: Any, grads: Any, average: Any, square: Any, count: int, settings: Any, step: int
) -> None:
    lr, beta1, beta2, eps = settings
    rate, boost = lr / (1 - math.pow(beta1, float(step))), 1 / (1 - math.pow(beta2, float(step)))
    for i in range(count):
        grad, grads[i] = grads[i], 0.0
        mean = beta1 * average[i] + (1 - beta1) * grad
        size = beta2 * square[i] + (1 - beta2) * grad * grad
        average[i], square[i] = _faded(mean), _faded(size) if eps else size  # never 0 / 0
        weights[i] -= rate * mean / (math.sqrt(size * boost) + eps)


@inlined
def _row(table: Any, columns: int, order: Any, at: int, last: int) -> Any:
    return shifted(table, order[min(at, last)] * columns)


@called
def _gather(
    slots: Any, places: Any, table: Any, columns: int, order: Any, first: int, count: int
) -> None:
    """Put rows of the table in the lanes. A vector's spare lanes repeat the last row."""
    last, whole = first + count - 1, columns - columns % 4
    for at in range(first, first + (count + VECTOR - 1 & -VECTOR), 4):
        lanes = shifted(slots, at - first)
        a, b = _row(table, columns, order, at, last), _row(table, columns, order, at + 1, last)
        c, d = _row(table, columns, order, at + 2, last), _row(table, columns, order, at + 3, last)
        for j in range(0, whole, 4):
            simd.store_columns(lanes, places, (a, b, c, d), j)
        for j in range(whole, columns):
            out = shifted(lanes, places[j])
            out[0], out[1], out[2], out[3] = a[j], b[j], c[j], d[j]


@simd.cached(njit, nogil=True)
def train(
    kernel: int,
    code: Any,
    length: int,
    memory: Any,
    places: Any,
    inputs: Any,
    targets: Any,
    order: Any,
    size: int,
    state: Any,
    learned: int,
    is_adam: bool,
    settings: Any,
    met: Any,
    position: int,
    steps: int,
    runs: int,
) -> tuple[int, int, bool]:
    """Go on through `order`, whole epochs of rows, from `position` for at most `runs` kernel runs.

    `places` are the offsets in `memory` of the inputs, the targets, an example's share of the
    batch, and its loss. `state` has the rows weights, grads, and the optimiser's two memories, of
    which the first `learned` columns learn. `met` gets each example's loss.

    Returns the new position and count of steps, and whether eager code is sure not to have raised.
    """
    (rows, nin), nout, width = inputs.shape, targets.shape[1], memory.shape[1]
    slots, weights = floats_at(memory.ctypes.data), floats_at(state.ctypes.data)
    grads = floats_at(state[1].ctypes.data)
    first, second = floats_at(state[2].ctypes.data), floats_at(state[3].ctypes.data)
    columns, target_columns = integers_at(places.ctypes.data), integers_at(places[nin:].ctypes.data)
    xs, ys = floats_at(inputs.ctypes.data), floats_at(targets.ctypes.data)
    shares, losses = shifted(slots, columns[nin + nout]), shifted(slots, columns[nin + nout + 1])
    epoch_end = position - position % rows + rows
    start = position - position % rows % size
    while runs > 0 and position < len(order):
        end = min(start + size, epoch_end)
        count = min(width, end - position)
        lanes = min(width, (count + VECTOR - 1) & -VECTOR)
        if width == 1:
            for j in range(nin):
                slots[columns[j]] = xs[order[position] * nin + j]
            for j in range(nout):
                slots[target_columns[j]] = ys[order[position] * nout + j]
            shares[0] = 1.0
        else:
            _gather(slots, columns, xs, nin, order, position, count)
            _gather(slots, target_columns, ys, nout, order, position, count)
            for lane in range(lanes):
                shares[lane] = 1.0 / (end - start) if lane < count else 0.0
        if _call(kernel, (code.ctypes.data, length, slots, lanes, width, weights, grads)) != 0:
            return position, steps, False
        for lane in range(count):
            met[position + lane] = losses[lane]
        position += count
        runs -= 1
        if position == end:
            start, steps = end, steps + 1
            if is_adam:
                _adam(weights, grads, first, second, learned, settings, steps)
            else:
                is_last = runs * width < size or position == len(order)
                _sgd(weights, grads, first, learned, settings, is_last)
            if end == epoch_end:
                epoch_end += rows
    return position, steps, True
