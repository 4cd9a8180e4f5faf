"""The tape: a list of primitive steps, in which no step is written twice."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import chain

from gradwalk.autograd.compiler import opcodes as oc
from gradwalk.autograd.engine import Value

# Entries that no instruction of their own computes.
CONSTANT, COLUMN, MEMBER = -1, -2, -3

Entry = tuple[int, tuple[int, ...]]  # an opcode, and the places on the tape of its operands
_CONDITIONS = (oc.GREATER, oc.AT_LEAST, oc.EQUAL, oc.UNEQUAL)


@dataclass(eq=False)
class Product:
    """Weighted sums over the same inputs, which run as one matrix product. Or else a lookup."""

    xs: tuple[int, ...]
    weights: list[Value]  # row after row
    ys: list[int] = field(default_factory=list)
    learns: bool = False  # whether any weight needs its grad
    is_lookup: bool = False  # if so, `ys` are the row of `weights` that `xs[0]` picks


class Tape:
    """Steps in the order that they run. Each is known by its place.

    On a tape that is not `exact`, a step may round differently to be quicker.
    """

    def __init__(self, exact: bool) -> None:
        self.exact = exact
        self.entries: list[Entry] = []
        self.constants: dict[int, float] = {}
        self.cells: dict[int, Value] = {}  # the weight of each BROADCAST and REDUCE
        self.products: dict[int, tuple[Product, list[int]]] = {}  # each with its results
        self._places: dict[Entry | tuple[float, float], int] = {}
        self.zero, self.one = self.constant(0.0), self.constant(1.0)

    def append(self, opcode: int, *operands: int) -> int:
        """A new entry, even if an equal one exists."""
        self.entries.append((opcode, operands))
        return len(self.entries) - 1

    def constant(self, number: float) -> int:
        key = (number, math.copysign(1.0, number))
        if key not in self._places:
            self._places[key] = self.own_constant(number)
        return self._places[key]

    def own_constant(self, number: float) -> int:
        """A constant with a slot to itself."""
        self.constants[len(self.entries)] = number
        return self.append(CONSTANT)

    def with_cell(self, opcode: int, weight: Value, *operands: int) -> int:
        self.cells[len(self.entries)] = weight
        return self.append(opcode, *operands)

    def with_product(
        self, opcode: int, product: Product, operands: tuple[int, ...], results: list[int]
    ) -> int:
        self.products[len(self.entries)] = product, results
        return self.append(opcode, *operands)

    def step(self, opcode: int, *operands: int) -> int:
        """The place that holds this result, simplified where that is safe."""
        if opcode in _SIMPLIFIED and (simpler := self._simplify(opcode, *operands)) is not None:
            return simpler
        entry = (opcode, operands)
        place = self._places.setdefault(entry, len(self.entries))
        if place == len(self.entries):
            self.entries.append(entry)
        return place

    def squash(self, opcode: int, x: int) -> int:
        """SIGMOID or TANH. The entry after it is the sech² that comes with it."""
        place = self.step(opcode, x)
        if place == len(self.entries) - 1:
            twin = self.append(MEMBER, place)
            argument = x if opcode == oc.TANH else self.step(oc.MUL, self.constant(0.5), x)
            self._places[oc.SECH2, (argument,)] = twin
        return place

    def _simplify(self, opcode: int, a: int, b: int, c: int = -1) -> int | None:
        constants = self.constants
        if opcode == oc.MUL:
            return b if a == self.one else a if b == self.one else None
        if opcode == oc.SUB and a in constants and b in constants:
            return self.constant(constants[a] - constants[b])
        if opcode == oc.POW and constants.get(b) == 2:
            return self.step(oc.SQUARE, a)
        if opcode == oc.MONOMIAL and c == self.one and constants.get(a):
            return self.step(oc.MUL, a, b)
        if opcode == oc.POW and constants.get(b) == -0.5 and not self.exact:
            return self.step(oc.DIV, self.one, self.step(oc.SQRT, a))
        if opcode == oc.MONOMIAL and constants.get(c) in (-2, -1.5) and not self.exact:
            # The slopes of a/b and of 1/√b, which can reuse one division.
            base, times = (b, 2) if constants[c] == -2 else (self.step(oc.SQRT, b), 3)
            inverse = self.step(oc.DIV, self.one, base)
            return reduce(partial(self.step, oc.MUL), [inverse] * times, a)
        if opcode == oc.GREATER and b == self.zero and (oc.RELU, (a,)) in self._places:
            return self.step(opcode, self._places[oc.RELU, (a,)], b)  # so that `a` need not be kept
        if opcode == oc.UNEQUAL and b == self.zero and self.entries[a][0] in _CONDITIONS:
            return a
        if opcode == oc.WHERE and c == self.zero and self.entries[a][0] == oc.GREATER:
            return self.step(oc.IF_GREATER, *self.entries[a][1], b)
        return None

    def dot(self, pairs: Sequence[tuple[int, int]]) -> int:
        """Σ a·b, added up in order, with no compensation."""
        if len(pairs) == 1:
            return self.step(oc.MUL, *pairs[0])
        if len(pairs) == 2:
            plain, other = sorted(pairs, key=lambda pair: self.one not in pair)
            if self.one in other:
                return self.step(oc.ADD, self.dot([plain]), self.dot([other]))
            if self.one in plain:
                return self.step(oc.MUL_ADD, *other, self.dot([plain]))
        return self.step(oc.DOT, *chain.from_iterable(pairs))

    def sum(self, terms: list[int]) -> int:
        if len(terms) <= 2:
            return self.step(oc.ADD, *terms) if len(terms) == 2 else terms[0]
        return self.step(oc.SUM, *terms)


_SIMPLIFIED = frozenset({oc.MUL, oc.SUB, oc.POW, oc.MONOMIAL, oc.GREATER, oc.UNEQUAL, oc.WHERE})
