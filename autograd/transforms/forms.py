"""The form of an argument, so that a function gets nodes in the container that it expects."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gradwalk.autograd.engine import Value


@dataclass(frozen=True)
class Form:
    """How an argument was given: as a number, a list, a tuple or an array, and in what shape."""

    kind: type
    shape: tuple[int, ...]
    labels: tuple[tuple[Any, ...], ...] = ()  # along each axis, for pandas
    axes: Sequence[Any] = field(default=(), compare=False)  # the same, as pandas holds them

    @classmethod
    def of(cls, arg: Any, shape: tuple[int, ...]) -> "Form":
        if hasattr(arg, "iloc"):
            return cls(type(arg), shape, tuple(map(tuple, arg.axes)), arg.axes)
        return cls(type(arg) if shape else float, shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def build(self, items: Any) -> Any:
        """An argument of this form that holds `items`."""
        cells = np.fromiter(items, object, self.size).reshape(self.shape)
        if self.labels:
            return self.kind(cells, *self.axes)
        if issubclass(self.kind, tuple):  # `_make` keeps a named tuple's names
            return getattr(self.kind, "_make", tuple)(cells.tolist())
        return cells.tolist() if issubclass(self.kind, Sequence) else cells[()]


def holds_value(thing: Any) -> bool:
    """Whether this is a Value, or a container with one inside."""
    if isinstance(thing, Mapping):
        return holds_value(list(thing.values()))
    if isinstance(thing, list | tuple):
        return not {float, int}.issuperset(map(type, thing)) and any(map(holds_value, thing))
    if getattr(thing, "dtype", None) == "object":
        return holds_value(np.asarray(thing).tolist())
    return isinstance(thing, Value)
