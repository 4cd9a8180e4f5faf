"""What a training run leaves behind."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gradwalk.nn.parts import Array


@dataclass(repr=False)
class History:
    """The record of one call to `fit`."""

    loss_function: Callable[[Any, Any], Any]
    lr: float
    loss: list[float] = field(default_factory=list)
    """Per epoch, the mean loss of the examples as they were met."""
    snapshots: dict[int, Array] = field(default_factory=dict)
    """The data of `model.parameters()` after this many epochs; 0 is the start."""
    backend: str = "eager"
    """How the run was computed: "eager" or "compiled"."""
    reason: str = ""
    """Why it was computed that way."""

    def __repr__(self) -> str:
        progress = f", loss {self.loss[0]:.4g} → {self.loss[-1]:.4g}" if self.loss else ""
        return f"History({len(self.loss)} epochs{progress}, {self.backend})"


def snapshots_of(
    history: History | None, epochs: Iterable[int] | None = None, most: int | None = None
) -> dict[int, Array]:
    """The snapshots at these epochs, or else up to `most` of those kept, from first to last."""
    if history is None or not history.snapshots:
        raise ValueError(
            "this needs a history with snapshots of the weights. "
            "Train with history = fit(..., snapshots=50), or list the epochs to keep."
        )
    kept = sorted(history.snapshots)
    if epochs is None:
        places = np.linspace(0, len(kept) - 1, min(most or len(kept), len(kept)))
        epochs = [kept[round(place)] for place in places]
    if not isinstance(epochs, Iterable):
        raise TypeError(f"epochs must list the epochs to show, as in epochs=[0, {epochs}]")
    wanted = list(epochs)
    if not set(wanted) <= set(kept):
        raise ValueError(
            f"the history has no snapshot of epoch {min(set(wanted) - set(kept))}. "
            f"Train with fit(..., snapshots={wanted})."
        )
    return {epoch: history.snapshots[epoch] for epoch in wanted}
