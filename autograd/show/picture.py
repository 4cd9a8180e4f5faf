"""`draw`: a graph as a picture."""

import textwrap
from collections.abc import Sequence

from gradwalk.autograd.show import paths
from gradwalk.autograd.show.cells import FILL, Cell, has_size, slope_text, texts_of
from gradwalk.autograd.show.dot import LINE, inked, table, to_dot
from gradwalk.autograd.show.layout import Picture
from gradwalk.autograd.show.notes import for_picture
from gradwalk.autograd.show.recording import record, root_of, walk
from gradwalk.autograd.show.scene import Box, Scene, check_level, check_unfolded, compose
from gradwalk.autograd.show.text import number

_FEW = 20
_LINE_LENGTH = 92


def draw(
    value: object,
    *,
    level: str = "auto",
    depth: int | None = None,
    products: bool = False,
    why: object = None,
) -> Picture:
    """A picture of how `value` was computed, with each node's data and gradient.

    ∇ is always the derivative of `value`. Where `.grad` holds something else, the picture gives
    both, and says why. It changes no `.grad`. `value` may also be a node of another engine.

    `level` gives a box to each "value", "neuron" or "layer"; by default it is the finest that can
    be read. `depth` keeps only that many operations before `value`. `products` opens each weighted
    sum into its products. `why` marks the paths from one node, and multiplies out their slopes.

    >>> from gradwalk.autograd import Value
    >>> x = Value(3, label="x")
    >>> y = x * x
    >>> y.backward()
    >>> "∇ 6" in draw(y).source
    True
    """
    check_level(level)
    if why is not None and depth is not None:
        raise ValueError(
            "why needs every path, and depth would cut some. Leave out one of the two."
        )
    root, mirror = root_of(value)
    nodes = walk(root, depth)
    check_unfolded(nodes, level)
    recording = record(nodes, products, mirror)
    scene = compose(recording, level)
    answer = None if why is None else paths.why(recording, why, keep=3)
    picture = to_dot(scene, texts_of(scene, recording.audit), _lit(scene, answer))
    add_legend(picture, scene, _sum_of_paths(answer) if answer else [], for_picture(recording))
    return picture


def add_legend(
    picture: Picture, scene: Scene, captions: Sequence[str] = (), notes: Sequence[str] = ()
) -> None:
    """Write a key under the picture, with an entry for each thing that it shows."""
    fills, root = {FILL[box.kind] for box in scene.boxes}, scene.boxes[-1].nodes[-1].label
    keys = [
        f'<td bgcolor="{FILL[kind]}" border="1" color="{LINE}" cellpadding="2"> {kind} </td>'
        for kind in ("parameter", "constant")
        if FILL[kind] in fills
    ]
    signs = [
        Cell("note", f"  ∇ = ∂{root}/∂value:"),
        *(Cell(x, x) for x in ("positive", "negative")),
    ]
    keys += [f"<td>{inked(cell)}</td>" for cell in signs]
    lines = [f'<td><font point-size="18">{inked(Cell("data", x))}</font></td>' for x in captions]
    said = "  ·  ".join(remarks(scene))
    if said and len(scene.boxes) > _FEW:  # a wide picture has room for the legend on one line
        keys, said = [*keys, f"<td>{inked(Cell('note', f' ·  {said}'))}</td>"], ""
    lines.append(f"<td>{table([''.join(keys)], spacing=5)}</td>")
    length = _LINE_LENGTH * (2 if len(scene.boxes) > _FEW else 1)
    wrapped = [line for note in notes for line in textwrap.wrap(note, length)]
    lines += [f"<td>{inked(Cell('note', line))}</td>" for line in [said, *wrapped] if line]
    picture.attr(label=f"<{table(lines, spacing=3)}>")


def remarks(scene: Scene) -> list[str]:
    """What the legend says besides its colours."""
    found = {
        "number on an arrow: slope": any(slope_text(arrow, scene) for arrow in scene.arrows),
        "dashed: no gradient flows": any(arrow.is_dead for arrow in scene.arrows),
        "‖∇‖: length of the parameters' gradient": any(map(has_size, scene.boxes)),
        f"one box per {scene.level}": scene.level != "value",
    }
    return [remark for remark, applies in found.items() if applies]


def _lit(scene: Scene, answer: paths.Why | None) -> set[Box]:
    """The boxes that lie on a path from the node that was asked about."""
    if answer is None:
        return set()
    lit = {scene.box_of[answer.paths[0].start]}
    for box in scene.boxes:
        if any(arrow.tail in lit for arrow in box.arrows):
            lit.add(box)
    return lit


def _sum_of_paths(answer: paths.Why) -> list[str]:
    products = [path.describe()[1] for path in answer.paths]
    if answer.count == 1:
        return [f"{answer.title} = {products[0]}"]
    heading = f"{answer.title} = {number(answer.total)}, the sum of"
    return [heading, *products, *filter(None, [answer.others()])]
