"""Class labels of any kind: numbers, texts, tuples or one-hot rows."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray


def as_labels(labels: Any, rows: int | None = None) -> list[Any]:
    """One plain, hashable label for each of `rows` examples. A one-hot row gives its class."""
    if isinstance(labels, str | bytes | Mapping | set) or not isinstance(labels, Iterable):
        raise TypeError(f"labels must be a list, array or column, not {type(labels).__name__}")
    is_table = getattr(labels, "ndim", 1) > 1
    found = [_label(x, row) for row, x in enumerate(np.asarray(labels) if is_table else labels)]
    if rows not in (None, len(found)):
        raise ValueError(
            f"X has {rows} rows, but there are {len(found)} labels. Give one label per example."
        )
    if all(isinstance(label, tuple) and _names_a_class(label) for label in found):
        return [label.index(max(label)) for label in found]
    return found


def _label(label: Any, row: int) -> Any:
    if isinstance(label, list) or getattr(label, "ndim", 0) > 0:
        cells = [_label(cell, row) for cell in label]
        if len(cells) == 1:
            return cells[0]
        if not _names_a_class(cells):
            raise ValueError(
                f"row {row} of the labels has {len(cells)} values, but needs 1, or a one-hot row. "
                "For rows of scores, pass labels.argmax(axis=1)."
            )
        return cells.index(max(cells))
    kind = getattr(getattr(label, "dtype", None), "kind", "")
    if hasattr(label, "item") and kind not in ("m", "M") and label is not np.ma.masked:
        label = label.item()
    # Nothing that stands for a missing value equals itself: NaN, NaT, pandas' NA, a masked cell.
    if label is None or not isinstance(same := label == label, bool | np.bool_) or not same:
        raise ValueError(
            f"the label at row {row}, counting from 0, is missing ({label!r}). Drop that row."
        )
    return label


def _names_a_class(row: Sequence[Any]) -> bool:
    """Whether this has a number for each class: a single 1 among equals, or probabilities."""
    if len(row) < 2 or not all(isinstance(x, int | float) for x in row):
        return False
    is_one_hot = max(row) == 1 and row.count(min(row)) == len(row) - 1
    return is_one_hot or (min(row) >= 0 and abs(sum(row) - 1) < 1e-3)


def as_classes(labels: Any, rows: int | None = None) -> tuple[list[Any], NDArray[np.intp]]:
    """The different labels, sorted if they can be, and each example's place among them."""
    found = as_labels(labels, rows)
    classes = list(dict.fromkeys(found))
    with suppress(TypeError):
        classes = sorted(classes)
    place = {label: i for i, label in enumerate(classes)}
    return classes, np.array([place[label] for label in found])


def require_several(classes: list[Any]) -> None:
    """Refuse to learn from a single class."""
    if len(classes) < 2:
        raise ValueError(f"every label is {classes[0]!r}. Give examples of 2 classes or more.")


def label_array(classes: list[Any]) -> NDArray[Any]:
    """The labels as an array, without NumPy's habit of turning 1 and "a" into text."""
    if {type(label) for label in classes} in ({int}, {float}, {bool}, {str}):
        return np.array(classes)
    return np.fromiter(classes, dtype=object)
