"""A call's arguments as one flat row of numbers, and the forms that put them together again."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gradwalk.autograd import transforms
from gradwalk.autograd.compiler.program import Array
from gradwalk.autograd.core import as_float


class Form(NamedTuple):
    """How an argument was given: as a number, a list, a tuple or an array, and in what shape."""

    kind: type
    shape: tuple[int, ...]
    labels: tuple[tuple[Any, ...], ...] = ()  # along each axis, for pandas

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def build(self, items: Sequence[Any]) -> Any:
        """An argument of this form that holds `items`."""
        if not self.shape:
            return items[0]
        cells = np.fromiter(items, object, self.size).reshape(self.shape)
        if self.labels:
            return self.kind(cells, *map(list, self.labels))
        if issubclass(self.kind, tuple):
            return getattr(self.kind, "_make", tuple)(cells.tolist())
        return cells.tolist() if self.kind is list else cells


@dataclass(frozen=True, eq=False)
class Setting:
    """An argument that is not numbers, such as a flag, a text or a model. Each has a trace."""

    thing: Any
    size = 0

    def build(self, items: Sequence[Any]) -> Any:
        return self.thing

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Setting) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> Any:
        return self.thing if isinstance(self.thing, str) else id(self.thing)


Forms = tuple[Form | Setting, ...]
NUMBER = Form(float, ())
_PLAIN = frozenset({float, int})


def holds_value(arg: Any) -> bool:
    """Whether there is a Value in the argument."""
    return type(arg) is not float and not _is_flat_list(arg) and transforms.holds_value(arg)


def _is_flat_list(arg: Any) -> bool:
    return type(arg) is list and _PLAIN.issuperset(map(type, arg))


def flatten(arg: Any) -> tuple[Form, Array]:
    """The form of a number, list or array, and its numbers in that shape."""
    is_plain = hasattr(arg, "__array__") or _is_flat_list(arg)
    cells = np.asarray(arg, dtype=None if is_plain else object)
    if cells.dtype.kind not in "biuf":
        cells = np.fromiter(map(as_float, cells.flat), float, cells.size).reshape(cells.shape)
    numbers = np.asarray(cells, np.float64)
    if np.isnan(numbers).any() or np.ma.is_masked(arg):
        as_float(math.nan)  # raises
    if not numbers.shape:
        return NUMBER, numbers
    if hasattr(arg, "iloc"):
        return Form(type(arg), numbers.shape, tuple(map(tuple, arg.axes))), numbers
    kind = (
        type(arg) if isinstance(arg, tuple) else list if isinstance(arg, Sequence) else np.ndarray
    )
    return Form(kind, numbers.shape), numbers


def read(arg: Any, is_first: bool) -> tuple[Form | Setting, Array]:
    """`flatten` for any argument. The first must be numbers, and the others may be settings."""
    if is_first or not isinstance(arg, bool):
        try:
            return flatten(arg)
        except TypeError:
            if is_first:
                raise
    return Setting(arg), np.empty(0)


def split(args: Sequence[Any]) -> tuple[Forms, list[float]]:
    """Each argument's form, and all of their numbers."""
    forms: list[Form | Setting] = []
    row: list[float] = []
    for arg in args:
        if type(arg) is float and arg == arg:
            forms.append(NUMBER)
            row.append(arg)
        else:
            form, numbers = read(arg, is_first=not forms)
            forms.append(form)
            row += numbers.ravel().tolist()
    return tuple(forms), row


def split_points(args: Sequence[Any]) -> tuple[Forms, Array]:
    """The same for arguments that each list many points: one point's forms, and a row for each.

    A bare number or a setting is the same at every point.
    """
    forms: list[Form | Setting] = []
    blocks = []
    for arg in args:
        form, numbers = read(arg, is_first=not forms)
        if isinstance(form, Setting):
            forms.append(form)
            continue
        blocks.append(numbers)
        if len(form.shape) < 2:
            forms.append(NUMBER)
        elif len(numbers):
            forms.append(flatten(arg.iloc[0] if form.labels else arg[0])[0])
        else:
            forms.append(Form(np.ndarray, form.shape[1:]))
    counts = [len(block) for block in blocks if block.shape]
    if len(set(counts)) != 1:
        raise ValueError(
            "map takes a list or array for each argument, with one entry per point, but "
            + (f"their lengths are {counts}" if counts else "got none. For one point, call it.")
        )
    blocks = [block if block.shape else np.full(counts[0], block) for block in blocks]
    columns = [block.reshape(counts[0], math.prod(block.shape[1:])) for block in blocks]
    return tuple(forms), columns[0] if len(columns) == 1 else np.hstack(columns)


def join(forms: Forms, items: Sequence[Any]) -> list[Any]:
    """The arguments that hold `items` in place of their numbers."""
    args, start = [], 0
    for form in forms:
        args.append(form.build(items[start : start + form.size]))
        start += form.size
    return args


def settled(args: Sequence[Any]) -> list[Any]:
    """The arguments, with each iterator read into a list."""
    return [list(arg) if isinstance(arg, Iterator) else arg for arg in args]
