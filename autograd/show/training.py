"""The player with a slider through training. It takes plain frames, and knows no network."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gradwalk.autograd.show.explanation import Explanation
from gradwalk.autograd.show.player import Json, Player
from gradwalk.autograd.show.text import counted, number

Grid = Sequence[Sequence[float]]

_CURVE_POINTS = 150


@dataclass(frozen=True, repr=False)
class Frame:
    """One moment of training: the pass after `epoch` epochs.

    `scores` are for the decision boundary: square grids of numbers from 0 to 1 over the `Plane`,
    from its bottom row up. There is one grid per class, or for two classes just the second's.
    """

    epoch: int
    story: Explanation
    scores: Sequence[Grid] = ()


@dataclass(frozen=True, repr=False)
class Plane:
    """The range of two inputs, the examples in it as (x, y, class), and the one in the graph."""

    x: tuple[float, float]
    y: tuple[float, float]
    points: Sequence[tuple[float, float, int]]
    shown: tuple[float, float]


@dataclass(frozen=True, repr=False)
class Replay:
    """Frames of one graph, and the loss of each epoch from the first on."""

    frames: Sequence[Frame]
    losses: Sequence[float]
    plane: Plane | None = None

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the player as one web page that works offline."""
        return self._player.save(path)

    def _repr_html_(self) -> str:
        return self._player.embedded()

    def __repr__(self) -> str:
        epochs, frames = counted(len(self.losses), "epoch"), counted(len(self.frames), "frame")
        return f"<replay of {epochs} in {frames}>"

    @cached_property
    def _player(self) -> Player:
        story, last = self.frames[0].story, len(self.losses)
        # Both even and geometric steps, since the page may draw epochs on either scale.
        marks = [i / _CURVE_POINTS for i in range(_CURVE_POINTS + 1)]
        epochs = {round(x) for mark in marks for x in (mark * last, last**mark)}
        epochs |= {frame.epoch for frame in self.frames}
        curve = [[e, float(f"{self.losses[e - 1]:.4g}")] for e in sorted(epochs) if 0 < e <= last]
        training = {"curve": curve, "plane": self.plane and vars(self.plane)}
        recordings = [frame.story.recording for frame in self.frames]
        extras = list(map(self._extra, self.frames))
        return Player(recordings, story.level, False, story.lr, training, extras)

    def _extra(self, frame: Frame) -> Json:
        loss = f"loss {number(self.losses[frame.epoch - 1])}" if frame.epoch else "before training"
        grids = [[round(999 * score) for row in grid for score in row] for grid in frame.scores]
        # As differences, neighbouring scores repeat, and so compress.
        changes = [[b - a for a, b in zip([0, *grid], grid, strict=False)] for grid in grids]
        return {"epoch": frame.epoch, "loss": loss, "scores": changes}
