"""What the methods' users bring: labels of any kind, and features that must match the fit's."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradwalk.nn.data import Array, as_count, as_table


def as_labels(labels: Any, rows: int) -> list[Any]:
    """One plain, hashable label for each of `rows` examples."""
    if isinstance(labels, str | bytes | Mapping | set) or not isinstance(labels, Iterable):
        raise TypeError(f"labels must be a list, array or column, not {type(labels).__name__}")
    is_table = getattr(labels, "ndim", 1) > 1
    found = [_label(x, row) for row, x in enumerate(np.asarray(labels) if is_table else labels)]
    if len(found) != rows:
        raise ValueError(
            f"X has {rows} rows, but there are {len(found)} labels. Give one label per example."
        )
    return found


def _label(label: Any, row: int) -> Any:
    if isinstance(label, list) or getattr(label, "ndim", 0) > 0:
        if len(label) != 1:
            raise ValueError(
                f"row {row} of the labels has {len(label)} values, but needs 1. "
                "For one-hot rows, pass labels.argmax(axis=1)."
            )
        return _label(label[0], row)
    kind = getattr(getattr(label, "dtype", None), "kind", "")
    if hasattr(label, "item") and kind not in ("m", "M") and label is not np.ma.masked:
        label = label.item()
    # Nothing that stands for a missing value equals itself: NaN, NaT, pandas' NA, a masked cell.
    if label is None or not isinstance(same := label == label, bool | np.bool_) or not same:
        raise ValueError(
            f"the label at row {row}, counting from 0, is missing ({label!r}). Drop that row."
        )
    return label


def as_classes(labels: Any, rows: int) -> tuple[list[Any], NDArray[np.intp]]:
    """The different labels, sorted if they can be, and each example's place among them."""
    found = as_labels(labels, rows)
    classes = list(dict.fromkeys(found))
    with suppress(TypeError):
        classes = sorted(classes)
    if len(classes) < 2:
        raise ValueError(f"every label is {classes[0]!r}. Give examples of 2 or more classes.")
    place = {label: i for i, label in enumerate(classes)}
    return classes, np.array([place[label] for label in found])


def label_array(classes: list[Any]) -> NDArray[Any]:
    """The labels as an array, without NumPy's habit of turning 1 and "a" into text."""
    if {type(label) for label in classes} in ({int}, {float}, {bool}, {str}):
        return np.array(classes)
    return np.fromiter(classes, dtype=object)


def as_widths(widths: Any) -> list[int]:
    found = [as_count(n, "each width") for n in widths] if isinstance(widths, Iterable) else []
    if not found:
        raise ValueError(f"widths must list each layer's width, such as [32, 16], not {widths!r}")
    return found


def column_names(X: Any) -> list[str]:
    """A data frame's column names, if they are names and not merely positions."""
    names = list(getattr(X, "columns", ()))
    return names if all(isinstance(name, str) for name in names) else []


def as_features(X: Any, size: int, columns: list[str], name: str = "X", model: Any = None) -> Array:
    """Rows like those of the fit. A flat list of `size` numbers is one example."""
    names = column_names(X)
    if columns and hasattr(X, "to_frame") and set(X.index) == set(columns):  # one row of a frame
        X, names = X.to_frame().T, list(X.index)
    if names and columns and names != columns:
        if sorted(names) != sorted(set(columns)):
            raise ValueError(
                f"{name} has the columns {names!r:.200}, but the fit had {columns!r:.200}. "
                "Select or rename them to match."
            )
        X = X[columns]
    table = as_table(X, name, model)
    if table.shape == (size, 1) and len(getattr(X, "shape", ())) < 2:
        return table.T
    if table.shape[1] != size:
        raise ValueError(
            f"{name} has {table.shape[1]} numbers per example, but the fit had {size}. "
            "Give the same features, one example per row."
        )
    return table
