"""A call's arguments as one flat row of numbers, and the forms that put them together again."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradwalk.autograd.compiler.program import Array
from gradwalk.autograd.core import as_float
from gradwalk.autograd.transforms import Form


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


def flatten(arg: Any) -> tuple[Form, Array]:
    """The form of a number, list or array, and its numbers in that shape."""
    is_flat = type(arg) is list and {float, int}.issuperset(map(type, arg))
    cells = np.asarray(arg, dtype=None if is_flat or hasattr(arg, "__array__") else object)
    if cells.dtype.kind not in "biuf":
        cells = np.fromiter(map(as_float, cells.flat), float, cells.size).reshape(cells.shape)
    numbers = np.asarray(cells, np.float64)
    if np.isnan(numbers).any() or np.ma.is_masked(arg):
        as_float(math.nan)  # raises
    return Form.of(arg, numbers.shape), numbers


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
