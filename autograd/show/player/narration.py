"""What the player says and reveals at each step. The browser only displays it."""

import math
from collections.abc import Iterator
from typing import Any

from gradwalk.autograd.engine import Constant, Value, chain_rule
from gradwalk.autograd.show import paths
from gradwalk.autograd.show.cells import grad_cell, size
from gradwalk.autograd.show.notes import for_explanation
from gradwalk.autograd.show.recording import Recording, is_parameter
from gradwalk.autograd.show.scene import Arrow, Box, Scene, parameters_in
from gradwalk.autograd.show.text import (
    by_number,
    counted,
    derivative,
    equation,
    factor,
    formula,
    number,
    rule,
)

Json = dict[str, Any]

_MOST_SINGLY = 24  # a box with more arrows passes its gradient back in one step
_MOST_TERMS = 6
_PATHS, _MEMBERS, _REACH = 4, 5, 50  # of the paths: how many, for how many parameters, how far


def steps(recording: Recording, scene: Scene) -> list[Json]:
    """The forward pass and then the backward pass.

    A step has a `phase`, a caption (`words`, `math`, `rule`) and the `boxes` and `arrows` that it
    is about. It reveals the data of the boxes in `computed`, the gradients of those in `done`, and
    the running totals in `partial`. `quiz` is what exercise mode asks in its place.
    """
    start = {
        "phase": "start",
        "words": "Only the inputs and the parameters are known so far.",
        "math": "Step forward to compute each value, and then each gradient.",
        "rule": "Use the buttons or the arrow keys. Click a box to ask why it has its gradient.",
    }
    forward = [_forward(box) for box in scene.boxes if any(node.op for node in box.nodes)]
    root = scene.boxes[-1].nodes[-1]
    end: Json = {
        "phase": "done",
        "words": "One backward pass has found every gradient.",
        "math": f"{root.label} = {number(root.data)}",
        "rule": f"To lower {root.label}, raise each parameter whose gradient is negative, and "
        "lower each whose gradient is positive. Click a box to see where its gradient comes from.",
    }
    if notes := for_explanation(recording):
        fault = recording.audit.fault
        end |= {"words": notes[0], "math": "", "rule": " ".join(notes[1:])}
        end["boxes"] = [scene.box_of[fault.node].index] if fault else []
    return [start, *forward, *_Backward(scene).steps(), end]


def _name(box: Box) -> str:
    return box.title if box.face is None else box.face.label


def _forward(box: Box) -> Json:
    step = {"phase": "forward", "boxes": [box.index], "computed": [box.index]}
    step["arrows"] = [arrow.index for arrow in box.arrows]
    inner = [node for node in box.nodes if node.inputs]
    last = inner[-1]
    worked = equation(last.label, formula(last, by_number()), number(last.data))
    if len(inner) == 1:
        words = f"Compute {equation(last.label, formula(last))}."
        return step | {"words": words, "math": worked}
    words = f"Compute {box.title}: {counted(len(inner), 'value')}, of which the last is"
    how = "; ".join(equation(node.label, formula(node)) for node in inner[-2:])
    return step | {"words": words, "math": worked, "rule": how}


class _Backward:
    """Keeps count of what each box has received, and of what it still waits for."""

    def __init__(self, scene: Scene) -> None:
        self.scene, self.root = scene, scene.boxes[-1].nodes[-1]
        self.received: dict[Box, list[float]] = {box: [] for box in scene.boxes}
        self.totals = dict.fromkeys(scene.boxes, 0.0)

    def steps(self) -> Iterator[Json]:
        last, name = self.scene.boxes[-1].index, self.root.label
        yield {
            "phase": "backward",
            "boxes": [last],
            "done": [last],
            "words": f"The backward pass starts at {name}, which changes one for one with itself.",
            "math": f"{derivative(self.root, self.root)} = 1",
        }
        for box in reversed(self.scene.boxes):
            live = [arrow for arrow in box.arrows if arrow.tail.kind != "constant"]
            singly = [a for a in live if a.slope is not None and not self.scene.is_crowded(a)]
            singly = singly if len(singly) <= _MOST_SINGLY else []
            together = [arrow for arrow in live if arrow not in singly]
            for arrow in singly:
                yield self.along(arrow)
                yield from self.sums([arrow])
            if together or (parameters_in(box) and any(node.op for node in box.nodes)):
                yield self.at_once(box, together)
                yield from self.sums(together)

    def deliver(self, arrows: list[Arrow]) -> Json:
        """Hand each arrow's contribution to its tail, and say what that reveals."""
        for arrow in arrows:
            amount = _amount(arrow)
            self.received[arrow.tail].append(amount)
            self.totals[arrow.tail] += amount
        done, partial = [], []
        for box in dict.fromkeys(arrow.tail for arrow in arrows):
            count = len(self.received[box])
            if count < box.fan_out or self.adds_up(box):
                role, text, _ = grad_cell(self.totals[box])
                so_far = [role, text] if box.face is not None else ["zero", "∇ …"]
                partial.append([box.index, *so_far, f"{count} of {box.fan_out}"])
            elif box.kind != "layer":  # whose number is that of its parameters, still to come
                done.append(box.index)
        boxes = [arrow.head.index for arrow in arrows[:1]] + [arrow.tail.index for arrow in arrows]
        step = {"phase": "backward", "boxes": boxes, "arrows": [arrow.index for arrow in arrows]}
        return step | {"done": done, "partial": partial}

    def adds_up(self, box: Box) -> bool:
        """Whether a box gets a step of its own, in which it adds its contributions."""
        return box.fan_out > 1 and box.face is not None and not self.scene.is_dense

    def along(self, arrow: Arrow) -> Json:
        step, user, source = self.deliver([arrow]), arrow.head.face, arrow.tail.face
        assert user is not None and source is not None and arrow.slope is not None
        count, uses = len(self.received[arrow.tail]), arrow.tail.fan_out
        (node, position), slope = arrow.edges[0], number(arrow.slope)
        local, cause = derivative(user, source), ""
        if node is user and len(arrow.edges) == 1:
            if uses > 1:  # the whole derivative may also count other ways from source to user
                local = f"{local} along this arrow"
            sides = [local, rule(node, position), rule(node, position, by_number()), slope]
            cause = paths.cause(node, position)
        else:
            sides = [f"{local} through all of {arrow.head.title}", slope]
        words, wanted = (
            f"{user.label} passes its gradient back to {source.label}.",
            derivative(self.root, source),
        )
        if uses > 1:
            words += (
                f" This is contribution {count} of {uses}: {source.label} is used {uses} times."
            )
            wanted = f"contribution {count} to {wanted}"
        step["words"] = cause if cause and uses == 1 else words
        step["math"] = _product(user, arrow.slope, source, "contribution" if uses > 1 else wanted)
        step["rule"] = f"slope: {equation(*sides)}"
        if math.isfinite(answer := user.grad * arrow.slope):
            step["quiz"] = {
                "ask": f"{user.label} passes its gradient back. What is {wanted}?",
                "rule": f"slope: {equation(*sides[:2])}",
                "answer": _short(answer),
                "grad": [_short(user.grad), f"{derivative(self.root, user)} = {number(user.grad)}"],
                "slope": [_short(arrow.slope), equation(*sides[:3]), equation(*sides)],
            }
        return step

    def sums(self, arrows: list[Arrow]) -> Iterator[Json]:
        """A step for each box that these arrows have completed."""
        for box in dict.fromkeys(arrow.tail for arrow in arrows):
            terms, node = self.received[box], box.face
            if node is None or len(terms) < box.fan_out or not self.adds_up(box):
                continue
            shown = [number(terms[0]), *map(factor, terms[1:_MOST_TERMS])]
            added = " + ".join(shown + ["…"] * (len(terms) > _MOST_TERMS))
            onward = " Only now can it pass its gradient on." if node.inputs else ""
            step: Json = {
                "phase": "backward",
                "boxes": [box.index],
                "done": [box.index],
                "words": f"{node.label} has all {len(terms)} contributions, and adds them.{onward}",
                "math": f"{derivative(self.root, node)} = {added} = {number(node.grad)}",
            }
            if len(terms) <= _MOST_TERMS and math.isfinite(scale := sum(map(abs, terms))):
                step["quiz"] = {
                    "ask": f"All contributions are in. What is {derivative(self.root, node)}?",
                    "rule": f"contributions: {', '.join(map(number, terms))}",
                    "answer": _short(node.grad),
                    "tolerance": _short(0.006 * scale),
                    "hint": f"Look at the contributions, and add them all: {added}.",
                }
            yield step

    def at_once(self, box: Box, arrows: list[Arrow]) -> Json:
        """One step for many arrows and for the parameters folded into the box."""
        step = self.deliver(arrows)
        step["boxes"], step["done"] = [box.index, *step["boxes"]], [box.index, *step["done"]]
        read = (node.inputs[i] for arrow in arrows for node, i in arrow.edges)
        takers = [x for x in dict.fromkeys([*read, *parameters_in(box)]) if type(x) is not Constant]
        weights = sum(map(is_parameter, takers))
        counts = {"value": len(takers) - weights, "parameter": weights}
        whom = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
        step["words"] = f"{_name(box)} passes its gradient back to {whom}."
        if box.face is None:
            own = parameters_in(box)
            step["math"] = "Each gets the sum of incoming gradient × slope over its uses."
            step["rule"] = (
                f"Its parameters' gradient has length {number(size(own))}." if own else ""
            )
            return step
        slopes = chain_rule(box.nodes)
        top = max(takers, key=lambda node: abs(slopes.get(node, 0.0)))
        step["words"] += f" The largest share goes to {top.label}."
        step["math"] = _product(box.face, slopes.get(top, 0.0), top, "contribution")
        step["rule"] = f"slope: {derivative(box.face, top)} = {number(slopes.get(top, 0.0))}"
        return step


def _short(x: float) -> float:
    """Enough digits for the page, which shows four at most."""
    return float(f"{x:.6g}")


def _is_stopped(user: Value, slope: float, source: Value) -> bool:
    """Whether this product is undefined only because a flat branch counts as 0 in it."""
    return math.isnan(user.grad * slope) and not math.isnan(source.grad)


def _amount(arrow: Arrow) -> float:
    """What flows back along an arrow."""
    edges = ((node, node.slopes[i] or 0.0, node.inputs[i]) for node, i in arrow.edges)
    return sum(user.grad * slope for user, slope, x in edges if not _is_stopped(user, slope, x))


def _product(user: Value, slope: float, source: Value, result: str) -> list[list[str]] | str:
    """Gradient × slope = result, as terms with what to write under each."""
    grad = user.grad
    if _is_stopped(user, slope, source):
        return f"A flat branch stops the gradient here, so {result} is 0."
    return [
        [number(grad), "incoming gradient"],
        ["×", ""],
        [factor(slope), "slope"],
        ["=", ""],
        [number(grad * slope), result],
    ]


def answers(recording: Recording, scene: Scene, brief: bool) -> list[list[Json]]:
    """For each box, why its value and its most affected parameters have their gradients."""
    most_members, most_paths = (1, 1) if brief else (_MEMBERS, _PATHS)
    members = []
    for box in scene.boxes:
        weights = sorted(parameters_in(box), key=lambda node: -abs(node.grad))[:most_members]
        face = [] if box.face is None or box.kind == "constant" else [box.face]
        members.append(list(dict.fromkeys(face + weights)))
    rankings = paths.rank_paths(
        recording, (node for nodes in members for node in nodes), most_paths
    )
    return [[_answer(recording, node, rankings[node]) for node in nodes] for nodes in members]


def _answer(recording: Recording, node: Value, ranking: paths.Ranking) -> Json:
    why = paths.account(recording, node, ranking, _REACH)
    is_frozen = node in recording.audit.frozen
    frozen = f"{node.label} is frozen, so training leaves it." if is_frozen else ""
    answer = {
        "name": node.label,
        "heading": why.heading(),
        "paths": [path.describe() for path in why.paths],
        "notes": list(filter(None, [why.others(), " ".join(why.notes), frozen])),
    }
    learns = is_parameter(node) and not frozen
    if learns and math.isfinite(node.data) and math.isfinite(node.grad):
        return answer | {"update": [_short(node.data), _short(node.grad)]}
    return answer
