"""The text in a box, and the colours that pictures and the player share."""

import math
from typing import NamedTuple

from gradwalk.autograd.engine import Constant, Value
from gradwalk.autograd.show.scene import Arrow, Box, Scene, parameters_in
from gradwalk.autograd.show.text import counted, formula, is_bare, number, printable

# Blue and orange stay apart under every common colour blindness, and the sign is written too.
INK = {
    "name": "#0f172a",
    "data": "#0f172a",
    "note": "#475569",
    "positive": "#1d4ed8",
    "negative": "#b45309",
    "zero": "#64748b",
    "size": "#475569",
}
FILL = {
    "parameter": "#fef3c7",
    "constant": "#e5e7eb",
    "value": "#ffffff",
    "neuron": "#ffffff",
    "layer": "#fef3c7",
}
GRAD_ROLES = ("positive", "negative", "zero", "size")

_LONGEST_FORMULA = 24
_MOST_LISTED = 5


class Cell(NamedTuple):
    role: str  # a key of INK
    text: str
    blank: str = ""  # what the player shows until the number is computed


Rows = list[list[Cell]]


class Texts(NamedTuple):
    """All that is written on a scene, by the index of each box and arrow."""

    boxes: list[Rows]
    arrows: list[str]


def texts_of(scene: Scene) -> Texts:
    return Texts(list(map(rows, scene.boxes)), [slope_text(a, scene) for a in scene.arrows])


def rows(box: Box) -> Rows:
    """What a box says, line by line."""
    node = box.face
    if node is None:
        return _summary(box)
    if is_bare(node):
        return [[Cell("name", node.label)]]
    data, grad = number(node.data), [] if type(node) is Constant else [[grad_cell(node.grad)]]
    if node.op is None:
        return [[Cell("name", f"{node.label} = {data}")], *grad]
    how = _short_formula(node) if box.kind == "value" else ""
    if not how or how == node.label:
        return [[Cell("data", f"{node.label} = {data}", f"{node.label} = ?")], *grad]
    return [[Cell("name", f"{node.label} = {how}")], [Cell("data", data, "?")], *grad]


def slope_text(arrow: Arrow, scene: Scene) -> str:
    """The number on an arrow, if it has one and there is room for it."""
    if arrow.slope is None or arrow.tail.kind == "constant" or scene.is_crowded(arrow):
        return ""
    return number(arrow.slope)


def grad_cell(grad: float) -> Cell:
    role = "positive" if grad > 0 else "negative" if grad < 0 else "zero"
    return Cell(role, f"∇ {number(grad)}")


def size(nodes: list[Value]) -> float:
    """The length of the nodes' gradient, taken as one vector."""
    return math.hypot(*(node.grad for node in nodes))


def _short_formula(node: Value) -> str:
    assert node.op is not None
    if node.inputs and node.op.formula != "Σ":
        text = formula(node)
        if len(text) <= _LONGEST_FORMULA or text == node.label:
            return text
    return "Σ" if node.inputs and node.op.formula == "Σ" else f"{printable(node.op.name)}(…)"


def _summary(box: Box) -> Rows:
    parameters = parameters_in(box)
    lines = [[Cell("name", box.title)]] + ([[Cell("note", box.note)]] if box.note else [])
    if len(parameters) == len(box.nodes) <= _MOST_LISTED:
        return [
            [Cell("name", f"{p.label} = {number(p.data)}"), grad_cell(p.grad)] for p in parameters
        ]
    if parameters:
        lines.append([Cell("note", counted(len(parameters), "parameter"))])
        lines.append([Cell("size", f"‖∇‖ {number(size(parameters))}")])
    return lines
