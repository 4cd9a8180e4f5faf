"""The player: one web page that steps through a pass, with no kernel and no network.

Python lays out the graph and works out every number. The page's scripts only reveal them.
"""

from __future__ import annotations

import base64
import gzip
import html
import json
import os
import re
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from gradwalk.autograd.core import write_whole
from gradwalk.autograd.show.cells import FILL, GRAD_ROLES, INK, Texts, texts_of
from gradwalk.autograd.show.dot import is_pale, to_dot
from gradwalk.autograd.show.grid import width_of
from gradwalk.autograd.show.picture import add_legend, remarks
from gradwalk.autograd.show.player import narration
from gradwalk.autograd.show.player.narration import Json
from gradwalk.autograd.show.recording import Recording
from gradwalk.autograd.show.scene import Scene, compose

_SCRIPTS = ("common.js", "graph.js", "camera.js", "caption.js", "training.js", "player.js")


class Player:
    """The page for one recorded pass, or for one pass at each of several epochs.

    `training` is what training.js draws beside the graph, and `extras` its part of each frame.
    """

    def __init__(
        self,
        recordings: Sequence[Recording],
        level: str,
        exercise: bool,
        lr: float,
        training: Json | None = None,
        extras: Sequence[Json] = ({},),
    ) -> None:
        self.scenes = [compose(recording, level) for recording in recordings]
        self.texts = list(map(texts_of, self.scenes))
        if len(set(map(_shape, self.scenes, self.texts))) > 1:
            raise ValueError(
                "the graph changes shape between epochs, so one picture cannot follow it. Use "
                "where() or maximum() in place of Python's if or max, or explain one epoch."
            )
        brief = len(recordings) > 1 and self.scenes[0].is_dense  # or it would run to megabytes
        passes = zip(recordings, self.scenes, self.texts, extras, strict=True)
        first, *later = (extra | _frame(r, s, t, brief) for r, s, t, extra in passes)
        self.data: Json = _geometry(self.scenes[0], _widest(self.texts)) | {
            "root": recordings[0].root.label,
            "remarks": remarks(self.scenes[0]),
            "exercise": exercise,
            "lr": lr,
            "first": first,
            "later": _packed(later),
            "training": training,
        }

    def page(self) -> str:
        colours = [f"--{role}:{colour};" for role, colour in (INK | _fills()).items()]
        parts = {
            "style": f":root{{{''.join(colours)}}}\n{_read('player.css')}",
            "data": _json(self.data).replace("<", "\\u003c"),  # so no label can end the script
            "script": "\n".join(map(_read, _SCRIPTS)),
        }
        return re.sub(r"\{\{(\w+)\}\}", lambda slot: parts[slot[1]], _read("player.html"))

    def save(self, path: str | os.PathLike[str]) -> Path:
        target = Path(os.path.expanduser(path))
        if target.suffix.lower() not in (".html", ".htm"):
            raise ValueError(
                f"the player is a web page, so its name must end in .html, unlike {target.name!r}. "
                "For a picture, use draw(value).render(...)."
            )
        target.parent.mkdir(parents=True, exist_ok=True)
        write_whole(target, self.page().encode())
        return target

    def embedded(self) -> str:
        """HTML for a notebook: the page in a sandbox, and a picture for where that is stripped."""
        width, height = self.data["size"]
        rest = 435 if self.data["training"] else 250  # the controls and the caption, in pixels
        tall = f"clamp(150px,{100 * height / width:.1f}cqw,{min(1.3 * height + 30, 520):.0f}px)"
        page = html.escape(self.page(), quote=False).replace("'", "&#39;")
        return (
            '<div class="gradwalk-player" style="container-type:inline-size;width:100%">'
            "<style>.gradwalk-player iframe+img{display:none}</style>"
            '<iframe title="Backpropagation player" sandbox="allow-scripts" allow="fullscreen *" '
            'style="display:block;box-sizing:border-box;width:100%;border:1px solid #cbd5e1;'
            f"background:#fff;height:calc({tall} + {rest}px)\" srcdoc='{page}'></iframe>"
            f"{self._still()}</div>"
        )

    def _still(self) -> str:
        scene, texts = self.scenes[-1], self.texts[-1]
        if self.data["exercise"]:
            boxes = [
                [
                    [
                        x._replace(role="zero", text="∇ ?") if x.role in GRAD_ROLES else x
                        for x in row
                    ]
                    for row in rows
                ]
                for rows in texts.boxes
            ]
            texts = Texts(boxes, ["?" if text else "" for text in texts.arrows])
        picture = to_dot(scene, texts)
        add_legend(picture, scene, notes=["Run this cell, or trust the notebook, for the player."])
        return picture.as_image()


def _fills() -> dict[str, str]:
    return {f"fill-{kind}": colour for kind, colour in FILL.items()}


def _read(name: str) -> str:
    """A file of the page, without its indentation and comment lines, as notebooks store it."""
    text = (files("gradwalk.autograd.show.player") / "web" / name).read_text(encoding="utf-8")
    lines = map(str.strip, text.splitlines())
    return "\n".join(line for line in lines if line and not line.startswith("//"))


def _json(data: Any) -> str:
    return json.dumps(data, ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def _shape(scene: Scene, texts: Texts) -> tuple[Any, ...]:
    ends = tuple((arrow.tail.index, arrow.head.index) for arrow in scene.arrows)
    return ends, tuple(map(len, texts.boxes))


def _frame(recording: Recording, scene: Scene, texts: Texts, brief: bool) -> Json:
    return {
        "boxes": texts.boxes,
        "slopes": texts.arrows,
        "dead": [arrow.index for arrow in scene.arrows if arrow.is_dead],
        "steps": narration.steps(recording, scene),
        "answers": narration.answers(recording, scene, brief),
    }


def _packed(frames: list[Json]) -> str:
    """The frames, compressed. A step differs little between them, so its versions go together."""
    versions = {
        key: list(zip(*(frame.pop(key) for frame in frames), strict=True))
        for key in ("boxes", "steps", "answers")
    }
    return base64.b64encode(gzip.compress(_json([frames, versions]).encode(), mtime=0)).decode()


def _widest(frames: Sequence[Texts]) -> Texts:
    """The longest that each text ever gets, so that one layout has room for every frame."""
    boxes = [
        [
            [max(cells, key=lambda cell: width_of(cell.text)) for cells in zip(*rows, strict=True)]
            for rows in zip(*versions, strict=True)
        ]
        for versions in zip(*(texts.boxes for texts in frames), strict=True)
    ]
    slopes = zip(*(texts.arrows for texts in frames), strict=True)
    return Texts(boxes, [max(versions, key=width_of) for versions in slopes])


def _geometry(scene: Scene, texts: Texts) -> Json:
    """Where Graphviz puts everything, with y running down as in SVG."""
    laid = json.loads(to_dot(scene, texts).pipe(format="json0"), strict=False)
    left, bottom, right, top = map(float, laid["bb"].split(","))

    def points(text: str) -> list[float]:
        numbers = list(map(float, re.split("[ ,]+", text.removeprefix("e,").strip())))
        return [round(top - x if i % 2 else x - left, 1) for i, x in enumerate(numbers)]

    things = {thing["name"]: thing for thing in laid["objects"]}
    edges = {edge["id"]: edge for edge in laid.get("edges", ())}
    boxes, arrows = [], []
    for box in scene.boxes:
        node = things[f"n{box.index}"]
        size = [round(72 * float(node[side]), 1) for side in ("width", "height")]
        boxes.append({"kind": box.kind, "at": points(node["pos"]), "size": size})
    for arrow in scene.arrows:
        edge = edges[f"a{arrow.index}"]
        route, tipped = points(edge["pos"]), edge["pos"].startswith("e,")
        found = {"ends": [arrow.tail.index, arrow.head.index], "route": route[2 * tipped :]}
        found |= {"tip": route[:2]} if tipped else {}
        found |= {"label": points(edge["lp"])} if "lp" in edge else {}
        arrows.append(found | ({"pale": True} if is_pale(arrow, scene) else {}))
    clusters = dict.fromkeys(box.cluster for box in scene.boxes if box.cluster)
    frames = [
        {"title": neuron.title, "corners": points(things[f"cluster{i}"]["bb"])}
        for i, neuron in enumerate(clusters)
        if f"cluster{i}" in things
    ]
    return {
        "size": [right - left, top - bottom],
        "boxes": boxes,
        "arrows": arrows,
        "frames": frames,
    }
