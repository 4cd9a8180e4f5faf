"""The text in a box, and the colours that pictures and the player share."""

import math
from typing import NamedTuple

from gradwalk.autograd.engine import Constant, Value
from gradwalk.autograd.show.audit import Audit, State
from gradwalk.autograd.show.scene import Arrow, Box, Scene, parameters_in
from gradwalk.autograd.show.text import (
    UNKNOWN,
    counted,
    formula,
    is_bare,
    number,
    printable,
    told_apart,
)

# Blue and orange stay apart under every common colour blindness, and the sign is written too.
INK = {
    "name": "#0f172a",
    "data": "#0f172a",
    "note": "#475569",
    "positive": "#1d4ed8",
    "negative": "#b45309",
    "zero": "#64748b",
    "size": "#475569",
    "held": "#a21caf",  # a .grad that is not the derivative
    "fault": "#a21caf",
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
_NOTHING_HELD = Audit()


class Cell(NamedTuple):
    role: str  # a key of INK
    text: str
    blank: str = ""  # what the player shows until the number is computed


Rows = list[list[Cell]]


class Texts(NamedTuple):
    """All that is written on a scene, by the index of each box and arrow."""

    boxes: list[Rows]
    arrows: list[str]


def texts_of(scene: Scene, audit: Audit = _NOTHING_HELD) -> Texts:
    """With an `audit`, the boxes also show each `.grad` that is not the derivative."""
    boxes = [_rows(box, audit) for box in scene.boxes]
    return Texts(boxes, [slope_text(arrow, scene) for arrow in scene.arrows])


def has_size(box: Box) -> bool:
    """Whether a box gives its parameters' gradient as one length."""
    return box.face is None and bool(parameters_in(box)) and not _is_listed(box)


def _rows(box: Box, audit: Audit) -> Rows:
    """What a box says, line by line."""
    node = box.face
    if node is None:
        return _summary(box, audit)
    if is_bare(node):
        return [[Cell("name", node.label)]]
    cells = [] if type(node) is Constant else _grad_cells(node, audit)
    data, grad = number(node.data), [[cell] for cell in cells] + _folded_away(box, audit)
    if node.op is None:
        return [[Cell("name", f"{node.label} = {data}")], *grad]
    how = _short_formula(node) if box.kind == "value" else ""
    if not how or how == node.label:
        return [[Cell("data", f"{node.label} = {data}", f"{node.label} = ?")], *grad]
    return [[Cell("name", f"{node.label} = {how}")], [Cell("data", data, "?")], *grad]


def slope_text(arrow: Arrow, scene: Scene) -> str:
    """The number on an arrow, if it has one and there is room for it."""
    if arrow.slope is None or arrow.slope is UNKNOWN:
        return ""
    return "" if arrow.tail.kind == "constant" or scene.is_crowded(arrow) else number(arrow.slope)


def grad_cell(grad: float) -> Cell:
    role = "positive" if grad > 0 else "negative" if grad < 0 else "zero"
    return Cell(role, f"∇ {number(grad)}")


def _grad_cells(node: Value, audit: Audit) -> list[Cell]:
    """A node's ∇, and its `.grad` if that is something else."""
    if audit.state is State.EMPTY:
        undefined = [grad_cell(node.grad)] if math.isnan(node.grad) else []
        return [*undefined, Cell("zero", ".grad = 0")]
    if node not in audit.held:
        return [grad_cell(node.grad)]
    held, true = told_apart(audit.held[node], node.grad)
    if audit.state is State.UNFINISHED and audit.is_amiss(node):
        return [Cell("zero", f"∇ {true}"), Cell("data", f".grad = {held} so far")]
    role = _held_role([node], audit)
    cells = [Cell(grad_cell(node.grad).role, f"∇ {true}"), Cell(role, f".grad = {held}")]
    if audit.fault and audit.fault.node is node:
        _, expected = told_apart(audit.held[node], audit.fault.expected)
        cells.append(Cell("fault", f"first wrong: should be {expected}"))
    return cells


def _held_role(nodes: list[Value], audit: Audit) -> str:
    is_harmless = audit.state in (State.UNFINISHED, State.KINK)
    return "held" if any(map(audit.is_amiss, nodes)) and not is_harmless else "note"


def _folded_away(box: Box, audit: Audit) -> Rows:
    """Both numbers for the one node, of those that a box hides, whose `.grad` is furthest off."""
    hidden = [x for x in box.nodes if x is not box.face and audit.is_amiss(x)]
    if not hidden or audit.state is State.EMPTY:
        return []
    node = max(hidden, key=lambda x: (x.op is None, abs(audit.held[x] - x.grad)))
    held, true = told_apart(audit.held[node], node.grad)
    return [[Cell(_held_role(hidden, audit), f"{node.label}: ∇ {true}, .grad = {held}")]]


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


def _is_listed(box: Box) -> bool:
    return len(parameters_in(box)) == len(box.nodes) <= _MOST_LISTED


def _summary(box: Box, audit: Audit) -> Rows:
    parameters = parameters_in(box)
    if _is_listed(box):
        listed = [
            [Cell("name", f"{p.label} = {number(p.data)}"), *_grad_cells(p, audit)]
            for p in parameters
        ]
        return [row + [Cell("note", "")] * (max(map(len, listed)) - len(row)) for row in listed]
    lines = [[Cell("name", box.title)]] + ([[Cell("note", box.note)]] if box.note else [])
    if parameters:
        lines.append([Cell("note", counted(len(parameters), "parameter"))])
        lines += [[cell] for cell in _size_cells(parameters, audit)]
    return lines if any(p in audit.held for p in parameters) else lines + _folded_away(box, audit)


def _size_cells(parameters: list[Value], audit: Audit) -> list[Cell]:
    """As `_grad_cells`, for the length of many grads."""
    if audit.state is State.EMPTY:
        return [Cell("zero", "‖.grad‖ = 0")]
    if not any(p in audit.held for p in parameters):
        return [Cell("size", f"‖∇‖ {number(size(parameters))}")]
    length = math.hypot(*(audit.held.get(p, p.grad) for p in parameters))
    held, true = told_apart(length, size(parameters))
    return [Cell("size", f"‖∇‖ {true}"), Cell(_held_role(parameters, audit), f"‖.grad‖ = {held}")]
