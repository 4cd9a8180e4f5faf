"""Pictures of training. Each function draws on `ax`, or on a new figure, and returns the Axes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from gradwalk.autograd import ops
from gradwalk.autograd.engine import Value, as_value, no_grad
from gradwalk.nn.compiled import choose, predictor
from gradwalk.nn.data import Array, as_examples, as_target
from gradwalk.nn.history import History
from gradwalk.nn.losses import Loss, binary_cross_entropy
from gradwalk.nn.modules import Module
from gradwalk.nn.plot_network import network
from gradwalk.nn.plot_parts import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    as_classes,
    class_colours,
    legend,
    neuron_lines,
    new_axes,
    padded,
    plain,
    snapshots_of,
)
from gradwalk.nn.probe import borrowed, likely_loss, set_weights, some_rows
from gradwalk.nn.train import predict

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["boundary", "descent", "line", "loss", "network"]

_MOST_LINES = 8  # more neurons' lines than this hide the boundary
_MOST_ROWS = 100  # each one costs a forward pass at every point of the contour grid
_WORTH_COMPILING = 100  # rows × weights, for the whole of that grid


def loss(runs: Any, *, log: bool = True, ax: Axes | None = None) -> Axes:
    """Loss by epoch, for a History or a list of losses, or for a list or dict of several.

    A curve that runs away leaves through the top, so that the others stay readable.
    """
    runs = dict(runs) if hasattr(runs, "columns") else runs  # a data frame has a run per column
    curves = _as_curves(runs)
    ax = new_axes(ax)
    losses = np.concatenate([curve for _, curve in curves])
    ceiling = 1000 * max((abs(curve[0]) for _, curve in curves if len(curve)), default=0)
    runs_away = ceiling > 0 and bool((losses > ceiling).any())
    lines = []
    for name, curve in curves:
        # Matplotlib's own arithmetic overflows on the last losses of a diverged run.
        shown, marker = np.minimum(curve, 1e100), "." if len(curve) < 30 else ""
        lines += ax.plot(np.arange(len(curve)), shown, marker=marker, label=name)
    if log and (losses > 0).any() and not (losses < 0).any():
        ax.set_yscale("log")
    if runs_away:
        lowest = np.nanmin(losses[losses != 0])
        ax.set_ylim(lowest / 2 if ax.get_yscale() == "log" else min(lowest, 0), ceiling)
    ax.set(xlabel="epoch", ylabel="loss")
    ax.locator_params(axis="x", integer=True)
    if len(curves) > 1 or isinstance(runs, Mapping):
        legend(ax, lines)
    return ax


def _as_curves(runs: Any) -> list[tuple[str, Array]]:
    if isinstance(runs, Mapping):
        named = [(plain(name), run) for name, run in runs.items()]
    else:
        given = list(runs) if isinstance(runs, Iterable) else [runs]
        if given and not isinstance(given[0], History | Iterable):
            given = [given] if isinstance(runs, Iterable) else given
        rates = {run.lr for run in given if isinstance(run, History)}
        by_rate = len(rates) == len(given)
        named = [(f"rate {r.lr:g}" if by_rate else f"run {i}", r) for i, r in enumerate(given, 1)]
    if not named:
        raise ValueError("there is no loss to plot. Pass the History that fit returned.")
    return [(name, _as_losses(run)) for name, run in named]


def _as_losses(run: Any) -> Array:
    losses = run.loss if isinstance(run, History) else run
    if isinstance(losses, str) or not isinstance(losses, Iterable):
        raise TypeError(f"a run is a History or a list of losses, not {type(run).__name__}")
    return np.array([x.data if isinstance(x, Value) else x for x in losses], dtype=float)


def boundary(
    model: Module,
    X: Any,
    y: Any,
    *,
    threshold: float | None = None,
    lines: bool | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The examples, the class that a model of two inputs gives each point, and the border.

    A single output changes class at `threshold`: by default 0 if the outputs are logits, and
    otherwise halfway between the two labels. A dashed line shows where the weighted sum of a
    neuron in the first hidden layer is 0. By default these are drawn if there are at most 8.
    """
    names, codes = as_classes(y)
    inputs, _ = as_examples(X, codes, model)
    _require_columns(inputs, 2, "boundary")
    xs, ys = (np.linspace(*padded(column, 0.2), 80) for column in inputs.T)
    grid = np.stack(np.meshgrid(xs, ys), axis=-1)
    with borrowed(model.parameters()):
        scores = predict(model, grid.reshape(-1, 2)).reshape(len(ys), len(xs), -1)
        if scores.shape[-1] == 1:
            cut = _threshold(model, inputs, names, codes) if threshold is None else threshold
            scores = np.concatenate([np.full_like(scores, cut), scores], axis=-1)
        hidden = [] if lines is False else neuron_lines(model, inputs)
    names, codes = _one_name_per_score(names, codes, scores.shape[-1])

    ax, handles = new_axes(ax, size=(5.6, 4.2)), list[Any]()
    for k, (name, colour) in enumerate(zip(names, class_colours(len(names)), strict=True)):
        lead = scores[..., k] - np.delete(scores, k, axis=-1).max(axis=-1)
        if lead.max() > 0:
            ax.contourf(xs, ys, lead, levels=[0, np.inf], colors=[colour], alpha=0.16)
        if lead.min() < 0 < lead.max():
            ax.contour(xs, ys, lead, levels=[0], colors=INK, linewidths=1.6)
        style: dict[str, Any] = {"marker": "so^Dv"[k % 5], "edgecolors": "white", "zorder": 3}
        size = 110 if len(inputs) < 20 else 28
        own = inputs[codes == k]
        handles.append(ax.scatter(own[:, 0], own[:, 1], s=size, color=colour, label=name, **style))
    if lines or len(hidden) <= _MOST_LINES:
        for k, (name, *points) in enumerate(hidden):
            style = {"color": f"C{2 + k % 8}", "linestyle": "--", "linewidth": 1.3}
            handles.append(ax.axline(*points, label=f"{name} = 0", **style))
    across, up = _column_names(X, ["x₁", "x₂"])
    ax.set(xlim=xs[[0, -1]], ylim=ys[[0, -1]], xlabel=across, ylabel=up)
    legend(ax, handles[:16], loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _threshold(model: Module, inputs: Array, names: list[Any], codes: Any) -> float:
    rows = some_rows(len(inputs), 200)
    outputs = predict(model, inputs[rows])[:, None]
    numeric = len(names) == 2 and not isinstance(names[0], str)
    labels = np.array(names if numeric else [0, 1], dtype=float)
    targets = labels[np.minimum(codes[rows], 1), None]
    return 0.0 if likely_loss(outputs, targets) is binary_cross_entropy else float(labels.mean())


def _one_name_per_score(names: list[Any], codes: Any, count: int) -> tuple[list[str], Any]:
    if set(names) <= set(range(count)):  # class numbers, of which some may have no examples
        return [str(k) for k in range(count)], np.array(names, dtype=int)[codes]
    if len(names) != count:
        raise ValueError(
            f"y has {len(names)} different labels, but the model tells {count} classes apart. "
            "Pass the labels that it was trained on."
        )
    return [plain(name) for name in names], codes


def line(
    model: Module,
    X: Any,
    y: Any,
    history: History | None = None,
    *,
    epochs: Iterable[int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The examples and the curve of a model of one input: as it is now, or at some `epochs`.

    The epochs come from the history's snapshots. By default, up to six of them are shown.
    """
    from matplotlib import colormaps

    inputs, targets = as_examples(X, y, model)
    _require_columns(inputs, 1, "line")
    _require_columns(targets, 1, "line", "y")
    xs, parameters = np.linspace(*padded(inputs[:, 0], 0.1), 200), model.parameters()
    with borrowed(parameters):
        curves = {}
        if epochs is not None or (history is not None and history.snapshots):
            for epoch, weights in snapshots_of(history, epochs, most=6).items():
                set_weights(parameters, weights)
                curves[f"epoch {epoch}"] = predict(model, xs)
        curves = curves or {"model": predict(model, xs)}

    ax, handles = new_axes(ax), []
    ax.scatter(inputs, targets, color=ORANGE, edgecolors="white", s=50, zorder=3)
    shades = colormaps["Blues"](np.linspace(1, 0.35, len(curves)))[::-1]
    for (name, curve), shade in zip(curves.items(), shades, strict=True):
        handles += ax.plot(xs, curve, color=shade, linewidth=2, label=name)
    ax.set(xlabel=_column_names(X, ["x"])[0], ylabel=_column_names(y, ["y"])[0])
    legend(ax, handles)
    return ax


def descent(
    model: Module,
    X: Any,
    y: Any,
    history: History,
    *,
    parameters: Sequence[Value] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The path of two `parameters` through the history's snapshots, on contours of the loss.

    They default to the two that moved furthest. Any others are held at the last snapshot.
    """
    inputs, targets = as_examples(X, y, model)
    everything, path = model.parameters(), np.array(list(snapshots_of(history).values()))
    rows = some_rows(len(inputs), _MOST_ROWS)
    with borrowed(everything):
        set_weights(everything, path[-1])
        pair = _two_of(everything, parameters, path)
        path, (first, second) = path[:, pair], (everything[i] for i in pair)
        # A narrow frame would make a long valley look like a round bowl.
        least = 0.5 * np.ptp(path, axis=0).max()
        xs, ys = (np.linspace(*padded(column, 0.3, least), 41) for column in path.T)
        heights = np.full((len(ys), len(xs)), np.nan)
        losses = _row_losses(model, inputs[rows], targets[rows], history.loss_function)
        for i, j in np.ndindex(len(ys), len(xs)):
            set_weights([first, second], np.array([xs[j], ys[i]]))
            with suppress(ArithmeticError, ValueError):  # the loss may not exist at these weights
                heights[i, j] = ops.mean(losses())

    ax = new_axes(ax)
    levels = np.unique(np.nanquantile(heights, np.linspace(0.12, 0.97, 9) ** 2))
    contours = ax.contour(xs, ys, heights, levels=levels, colors=GREY, linewidths=0.8)
    ax.clabel(contours, levels[::2], fmt="%.3g", fontsize=8, colors=INK)
    ax.plot(*path.T, ".-", color=BLUE, linewidth=1.2, markersize=4)
    ends = ax.plot(*path[0], "o", color=INK, label="start")
    ends += ax.plot(*path[-1], "*", color=ORANGE, markersize=13, label="end")
    ax.set(xlabel=plain(first.label or "first"), ylabel=plain(second.label or "second"))
    legend(ax, ends, title=f"loss on {len(rows)} rows" if len(rows) < len(inputs) else None)
    return ax


def _two_of(everything: list[Value], chosen: Sequence[Value] | None, path: Array) -> list[int]:
    if chosen is None:
        pair = sorted(np.argsort(-np.ptp(path, axis=0), kind="stable")[:2].tolist())
    else:
        pair = [everything.index(p) if p in set(everything) else -1 for p in chosen]
    if len(pair) != 2 or pair[0] == pair[1] or -1 in pair:
        raise ValueError(
            "descent needs two different parameters of the model, such as "
            "parameters=model.parameters()[:2]"
        )
    return pair


def _row_losses(model: Module, inputs: Array, targets: Array, loss: Loss) -> Callable[[], Any]:
    """Gives each row's loss, at the weights as they are at each call."""
    table, nin = np.hstack([inputs, targets]), inputs.shape[1]
    pairs = list(zip(inputs.tolist(), map(as_target, targets), strict=True))

    def of_row(row: list[Any]) -> Any:
        return loss(model(row[:nin]), row[nin:] if len(row) > nin + 1 else row[nin])

    def eagerly() -> list[float]:
        with no_grad():
            return [as_value(loss(model(x), target)).data for x, target in pairs]

    if len(table) * len(model.parameters()) < _WORTH_COMPILING:
        return eagerly
    compiled, _ = choose("auto", lambda _: predictor(cast(Module, of_row), table, False))
    return (lambda: compiled().ravel().tolist()) if compiled else eagerly


def _require_columns(table: Array, count: int, plot: str, name: str = "X") -> None:
    if table.shape[1] != count:
        raise ValueError(
            f"{plot} needs {name} with {count} column{'s' * (count > 1)}, but it has "
            f"{table.shape[1]}. For other models, use plot.loss or plot.network."
        )


def _column_names(data: Any, default: list[str]) -> list[str]:
    names = list(getattr(data, "columns", [getattr(data, "name", None)]))
    return list(map(plain, names)) if all(isinstance(n, str) for n in names) else default
