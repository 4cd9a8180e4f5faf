"""Training and prediction through the compiler, and the choice of whether to use it."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gradwalk.autograd.compiler import machine
from gradwalk.autograd.compiler.capture import capture, check_against
from gradwalk.autograd.compiler.lower import Lowering
from gradwalk.autograd.compiler.opcodes import PRODUCT_GRAD, REDUCE
from gradwalk.autograd.compiler.program import Program, assemble, numbers_of
from gradwalk.autograd.compiler.surroundings import Surroundings
from gradwalk.autograd.compiler.tape import COLUMN
from gradwalk.autograd.compiler.trace import Graph, Plain, TraceError, uncollected
from gradwalk.autograd.engine import Value, as_value
from gradwalk.autograd.functional import differentiating
from gradwalk.nn import eager
from gradwalk.nn.data import Array, as_target
from gradwalk.nn.eager import Rows, Trainer
from gradwalk.nn.modules import Module, as_list
from gradwalk.nn.optim import SGD, Adam
from gradwalk.nn.weights import Frozen

T = TypeVar("T")

# The choice rests on these estimates, in seconds, and not on a clock or on whether numba is loaded
# already. The backends round differently, and the same seed must give the same bits.
_LOADING_NUMBA = 0.5
_PER_NODE, _PER_INPUT, _PER_STEP = 6e-6, 0.2e-6, 25e-6  # of eager training
_PREDICTING = 0.5  # as a share of training
_COMPILING = 8  # takes as long as this many eager examples

_ROWS_CHECKED, _INPUTS_CHECKED = 32, 100_000  # the most that a trace is tried on, and in how much

_NANOSECONDS_PER_CALL = 30e6  # Python sees Ctrl-C, and moves the bar, only between calls


class _TooSmall(Exception):
    """Compiling would take longer than the job."""


def choose(backend: str, compile_it: Callable[[bool], T]) -> tuple[T | None, str]:
    """The result of `compile_it(is_optional)`, or None to run eagerly; and the reason."""
    if backend not in ("auto", "eager", "compiled"):
        raise ValueError(f'backend must be "auto", "eager" or "compiled", not {backend!r}')
    if backend != "auto":
        return compile_it(False) if backend == "compiled" else None, "it was asked for"
    try:
        return compile_it(True), "the job is long enough to repay compiling"
    except _TooSmall:
        return None, "the job is too small to repay compiling"
    except (TraceError, ImportError) as error:
        return None, f"it cannot be compiled: {error}"
    except Exception as error:  # if the fault is not the compiler's, eager code will meet it too
        return None, f"it cannot be compiled: with a Value for each input, it raised {error!r}"


@uncollected()
def _trace(
    function: Callable[[list[Any]], list[Any]],
    example: Callable[[int], list[Any]],
    rows: int,
    roots: tuple[Any, ...],
    examples: float | None,
    overhead: float = 0.0,
) -> Graph:
    """The graph of one example. Given how many `examples` eager code faces, it must be worth it."""
    if examples is not None and examples <= _COMPILING:
        raise _TooSmall
    around = Surroundings(*roots)
    graph = capture(function, [Plain] * len(example(0)), around, pure=examples is not None)
    if examples is not None:
        each = sum(_PER_NODE + _PER_INPUT * len(node.inputs) for node in graph.nodes)
        if (examples - _COMPILING) * each + overhead < _LOADING_NUMBA:
            raise _TooSmall
    if around.has_users_code:
        around = Surroundings(*roots) if around.changed() else around
        size = 1 + sum(len(node.inputs) for node in graph.nodes)
        count = min(rows, _ROWS_CHECKED, 1 + _INPUTS_CHECKED // size)
        try:
            for row in map(example, np.linspace(0, rows - 1, count, dtype=int).tolist()):
                check_against(graph, list(map(float, row)), partial(function, row))
        finally:
            around.restore()
    return graph


def predictor(model: Module, table: Array, is_optional: bool) -> Callable[[], Array]:
    """A function that gives the model's outputs for each row."""
    examples = _PREDICTING * len(table) if is_optional else None
    graph = _trace(
        lambda x: list(map(as_value, as_list(model(x)))),
        lambda row: table[row].tolist(),
        len(table),
        (model,),
        examples,
    )
    lowering = Lowering(graph, [], per_lane=True, exact=False)
    results = list(map(lowering.place, graph.outputs))
    program = assemble(lowering.tape, lowering.columns, results, [])
    machine.load_kernel("many_lanes")
    return partial(machine.run_rows, program, table, lambda row: eager.outputs(model, table[row]))


class _State(NamedTuple):
    """Training so far. It is replaced as a whole, so Ctrl-C never finds it half updated."""

    numbers: Array  # the rows: weights, grads, and the optimiser's two memories
    steps: int  # by the optimiser's count


class CompiledTrainer:
    """Does what a `Trainer` does, and hands it any step at which eager code might raise."""

    def __init__(self, trainer: Trainer, epochs: int, is_optional: bool) -> None:
        self._eager, self._optimizer = trainer, trainer.optimizer
        self._settings = _settings(trainer.optimizer)
        self._params, self._moving = _moving(trainer.optimizer.params)
        program = _training_program(trainer, self._params, epochs, is_optional)
        width = program.width(min(trainer.batch_size, len(trainer.inputs)))
        self._program = program = program.for_one_lane() if width == 1 else program
        self._kernel = machine.kernel_for(program, width, epochs * len(trainer.inputs))
        self._memory = program.slots(width)
        self._places = (np.append(program.columns, program.results) * width).astype(np.int32)
        self._most_runs = 1 + int(
            _NANOSECONDS_PER_CALL / (program.work * (1 + width / 4) + 2 * len(program.cells))
        )
        self._cells = _cells_of(self._params, program)
        self._spare = np.empty((4, len(program.cells)))  # the kernel works on a copy
        self._steps_before, self.rows_done = trainer.optimizer.steps, 0
        self._state: _State | None = None  # None while the model and the optimiser hold it

    @property
    def steps(self) -> int:
        return self._state.steps - self._steps_before if self._state else self._eager.steps

    def has_effect(self) -> bool:
        """Whether the optimiser holds a parameter of the model, or another that the loss uses."""
        opcodes = self._program.instructions()[:, 0]
        return PRODUCT_GRAD in opcodes or REDUCE in opcodes or self._eager.has_effect()

    def run(self, orders: Rows) -> Iterator[list[float]]:
        """Train one epoch for each order. Often, yields the mean loss of any that have ended."""
        order, met, rows = orders.ravel(), np.empty(orders.size), orders.shape[1]
        position, runs = 0, self._most_runs
        while position < len(order):
            reached = self._try(order, met, position, runs)
            if reached is None and runs > 1:  # close in on the step at fault
                runs //= 2
                continue
            if reached is None:
                reached = self._replay(order, met, position)
            else:
                runs = min(2 * runs, self._most_runs)
            ended = met.reshape(-1, rows)[position // rows : reached // rows]
            position, self.rows_done = reached, reached % rows
            yield np.einsum("ij->i", ended / rows).tolist()

    def _try(self, order: Rows, met: Array, position: int, runs: int) -> int | None:
        """The position after these kernel runs, or None, with nothing changed, if in doubt."""
        from gradwalk.nn.kernel import train

        state, trainer, program = self._state or self._load(), self._eager, self._program
        numbers = self._spare
        numbers[:] = state.numbers
        reached, steps, sound = train(
            *(self._kernel.address, program.code, program.length, self._memory, self._places),
            *(_readable(trainer.inputs), _readable(trainer.targets), order, trainer.batch_size),
            *(numbers, len(self._params), type(self._optimizer) is Adam, self._settings),
            *(met, position, state.steps, runs),
        )
        # A weight or a memory that stops being finite stays so, which spares a check at each step.
        learned = numbers[:, : len(self._params)]
        with np.errstate(all="ignore"):
            if not (
                sound and np.isfinite(learned).all() and math.isfinite(met[position:reached].sum())
            ):
                self._state = state
                return None
        self._state, self._spare = _State(numbers, steps), state.numbers
        return int(reached)

    def _replay(self, order: Rows, met: Array, position: int) -> int:
        """Take the whole step eagerly, which raises the real error if there is one."""
        rows, size = len(self._eager.inputs), self._eager.batch_size
        start = position - position % rows % size
        end = min(start + size, position - position % rows + rows)
        self.store()
        met[start:end] = self._eager.step(order[start:end])
        return end

    def _load(self) -> _State:
        numbers = np.zeros((4, len(self._program.cells)))
        numbers[0] = numbers_of(self._program.cells)
        numbers[2 : 2 + len(self._optimizer.state), self._cells] = self._optimizer.state[
            :, self._moving
        ]
        return _State(numbers, self._optimizer.steps)

    def store(self) -> None:
        """Make the model and the optimiser hold the state so far."""
        if self._state:
            numbers, steps = self._state
            params, memories = self._optimizer.params, self._optimizer.state.copy()
            weights = np.empty(len(params)) if self._params is params else numbers_of(params)
            weights[self._moving] = numbers[0, self._cells]
            memories[:, self._moving] = numbers[2 : 2 + len(memories), self._cells]
            self._optimizer.restore(weights, memories, steps)
            self._eager.steps, self._state = self.steps, None


@uncollected()
def _training_program(
    trainer: Trainer, params: list[Value], epochs: int, is_optional: bool
) -> Program:
    """Its columns are the inputs, the targets and a share of the batch. Its result is the loss."""
    (rows, nin), nout = trainer.inputs.shape, trainer.targets.shape[1]

    def loss(row: list[Any]) -> list[Value]:
        target = row[nin] if nout == 1 else row[nin:]
        with differentiating():
            return [eager.as_loss(trainer.loss(trainer.model(row[:nin]), target))]

    steps = epochs * math.ceil(rows / trainer.batch_size)
    graph = _trace(
        loss,
        lambda row: trainer.inputs[row].tolist() + as_list(as_target(trainer.targets[row])),
        rows,
        (trainer.model, trainer.loss),
        epochs * rows if is_optional else None,
        overhead=steps * _PER_STEP,
    )
    lowering = Lowering(graph, params, per_lane=True, exact=False)
    share = lowering.tape.append(COLUMN)
    lowering.backward(graph.outputs[0], share)
    results = [lowering.place(graph.outputs[0])]
    return assemble(lowering.tape, [*lowering.columns, share], results, params)


def _settings(optimizer: Any) -> tuple[float, ...]:
    """The numbers that the kernel's version of this optimiser takes."""
    if type(optimizer) not in (SGD, Adam) or any(map(callable, vars(optimizer).values())):
        raise TraceError(
            f"only SGD and Adam are compiled, and this {type(optimizer).__name__} brings code of "
            'its own. Use backend="eager" with it.'
        )
    if type(optimizer) is Adam:
        return tuple(map(float, (optimizer.lr, *optimizer.betas, optimizer.eps)))
    return tuple(map(float, (optimizer.lr, optimizer.momentum, optimizer.weight_decay, 0)))


def _moving(params: list[Value]) -> tuple[list[Value], Any]:
    """The parameters that are not frozen, and an index that picks them."""
    kinds = set(map(type, params))
    for kind in kinds - {Frozen}:
        if any(getattr(kind, name) is not getattr(Value, name) for name in ("data", "grad")):
            raise TraceError(
                f"a {kind.__name__} has its own .data or .grad, which is not compiled."
            )
    if Frozen not in kinds:
        return params, slice(None)
    index = [i for i, parameter in enumerate(params) if not parameter._is_frozen]
    return [params[i] for i in index], np.array(index, int)


def _cells_of(params: list[Value], program: Program) -> Any:
    """An index that picks the parameters' cells, in the optimiser's order."""
    if program.cells[: len(params)] == params:
        return slice(len(params))
    cell = {id(weight): i for i, weight in enumerate(program.cells[: len(params)])}
    return np.array([cell[id(weight)] for weight in params])


def _readable(table: Array) -> Array:
    """A read-only view, so that tables which are read-only already need no kernel of their own."""
    view = table.view()
    view.flags.writeable = False
    return view
