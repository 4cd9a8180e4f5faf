"""Pictures and explanations of a graph whose `.grad` is not, or not yet, the root's derivative."""

import json
import math
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from showing import batch_loss, boxes, parsed, seen, xor_loss, xor_net

from gradwalk import nn
from gradwalk.autograd import Value, draw, explain, no_grad
from gradwalk.autograd.engine import topological_order

NOTEBOOKS = Path(__file__).parents[3] / "notebooks"


def named(value, label):
    value.label = label
    return value


def lesson(a=None, b=None):
    a, b = a or Value(4, "a"), b or Value(-3, "b")
    c = named(a * b, "c")
    return a, b, c, named(c**2, "L")


def test_one_pass_needs_no_remark():
    *_, L = lesson()
    L.backward()
    assert ".grad" not in draw(L).source + str(explain(L).why("a"))
    assert seen(draw(L))[1].endswith("number on an arrow: slope")
    assert str(explain(L)).splitlines()[-1].split() == ["b", "-3", "-96"]


def test_before_any_pass_no_box_claims_a_derivative():
    shown, legend = seen(draw(lesson()[-1]))
    assert (shown["a"], shown["L"]) == ([".grad = 0"], ["144", ".grad = 0"])
    assert "Call backward()" in legend


def test_a_pile_up_is_shown_where_it_is_with_its_cause_and_remedy():
    *_, L = lesson()
    L.backward()
    L.backward()
    shown, legend = seen(draw(L))
    assert (shown["a"], shown["c"]) == (["∇ 72", ".grad = 144"], ["−12", "∇ −24"])
    assert re.search(r"a.grad is 144, but ∂L/∂a is 72.*piled up.*zero_grad\(\)", legend)


def test_explain_why_and_the_player_give_the_derivative_and_a_word_on_the_pile(tmp_path):
    _, b, c, L = lesson()
    L.backward()
    L.backward()
    story = explain(L)
    assert (story.why(b).total, story.why(c).notes) == (-96, [])
    assert "b.grad is -192, but ∂L/∂b is -96" in str(story.why(b))
    for text in (str(story), story.save(tmp_path / "L.html").read_text(encoding="utf-8")):
        assert "a.grad is 144, but ∂L/∂a is 72" in text and "piled up" in text


def test_an_inner_node_is_drawn_with_its_own_derivatives():
    _, _, c, L = lesson()
    L.backward()
    shown, legend = seen(draw(c))
    assert (shown["c"], shown["a"]) == (["−12", "∇ 1", ".grad = −24"], ["∇ −3", ".grad = 72"])
    assert "started at another node" in legend


@pytest.mark.parametrize("depth", [None, 1])
def test_a_later_pass_from_an_inner_node_does_not_change_the_derivatives(depth):
    _, _, c, L = lesson()
    L.backward()
    c.backward()
    shown, legend = seen(draw(L, depth=depth))
    assert shown["c"] == ["−12", "∇ −24", ".grad = 1"]
    assert "c.grad is 1, but ∂L/∂c is −24" in legend


def test_a_graph_built_again_tells_old_grads_from_its_derivatives():
    a, b, _, L = lesson()
    L.backward()
    a.data = 1
    L = lesson(a, b)[-1]
    shown, legend = seen(draw(L))
    assert (shown["a"], shown["c"]) == (["∇ 18", ".grad = 72"], ["−3", "∇ −6", ".grad = 0"])
    assert "left from an earlier pass" in legend
    assert ".grad" not in str(explain(L))


def test_a_leaf_made_again_gets_the_advice_to_run_the_later_cells():
    with pytest.raises(ValueError, match="run the later cells again"):
        explain(lesson()[-1]).why(Value(4, "a"))


def test_a_pass_by_hand_shows_the_grads_so_far_and_is_no_pile_up():
    p, q = Value(2, "p"), Value(5, "q")
    s = named(p + q, "s")
    f = named(s * p, "f")
    f.grad = 1
    assert seen(draw(f))[0]["s"] == ["7", "∇ 2", ".grad = 0 so far"]
    s.grad, p.grad = 2, 7
    shown, legend = seen(draw(f))
    assert (shown["s"], shown["p"]) == (["7", "∇ 2"], ["∇ 9", ".grad = 7 so far"])
    assert "not finished" in legend and "pile" not in legend
    p.grad, q.grad = 9, 2
    assert ".grad" not in draw(f).source


def test_a_pile_up_that_equals_one_share_is_still_a_pile_up():
    x = Value(3, "x")
    y = x**2 - 3 * x
    y.backward()
    y.backward()
    assert "piled up" in seen(draw(y))[1]


def test_each_call_of_a_nodes_backward_fills_in_its_inputs():
    _, _, c, L = lesson()
    L.grad = 1
    L._backward()
    shown, legend = seen(draw(L))
    assert (shown["c"], shown["a"]) == (["−12", "∇ −24"], ["∇ 72", ".grad = 0 so far"])
    assert "pile" not in legend
    c._backward()
    assert ".grad" not in draw(L).source


def test_a_grad_of_none_is_drawn_as_0():
    a, _, _, L = lesson()
    L.backward()
    a.grad = None
    assert seen(draw(L))[0]["a"] == ["∇ 72", ".grad = 0 so far"]


def test_a_result_made_inside_no_grad_is_named_as_such():
    with no_grad():
        L = lesson()[-1]
    legend = seen(draw(L))[1]
    assert "inside no_grad()" in legend and "backward()" not in legend
    with pytest.raises(RuntimeError, match="no_grad"):
        explain(L)


def test_rounding_in_a_pass_by_hand_is_no_difference():
    x = Value(9, "x")
    y = x.tanh()
    y.grad, x.grad = 1, 1 - y.data**2
    assert x.grad != y.slopes[0] and ".grad" not in draw(y).source


def test_a_small_difference_gets_the_digits_that_show_it():
    a, _, _, L = lesson()
    a.grad = 0.001
    L.backward()
    assert seen(draw(L))[0]["a"] == ["∇ 72", ".grad = 72.001"]


def test_a_depth_counts_the_paths_that_it_hides():
    x = Value(3, "x")
    y = x + (x * x).sin().exp()
    y.backward()
    assert seen(draw(y, depth=1))[0]["x"] == [
        f"∇ {1 + 6 * math.cos(9) * math.exp(math.sin(9)):.3g}".replace("-", "−")
    ]


def test_an_undefined_gradient_is_drawn_as_such():
    shown, legend = seen(draw(named(Value(0, "x").sqrt() * 0, "y")))
    assert shown["x"][0] == "∇ undefined" and "∂y/∂x is undefined" in legend


def test_an_undefined_gradient_behind_a_flat_branch_is_not_given_as_0():
    w = Value(-1, "w")
    y = named(w.relu(), "h").sqrt() ** 2
    y.backward()
    shown, _ = seen(draw(y))
    assert (shown["h"], shown["w"]) == (["0", "∇ undefined"], ["∇ 0"])
    assert "h = relu(w) = 0, grad undefined" in str(explain(y))
    assert math.isnan(explain(y).why("h").total)


def test_a_frozen_weight_shows_the_gradient_that_it_would_get():
    model = xor_net()
    model.layers[0].freeze()
    loss = xor_loss(model)
    loss.backward()
    shown, legend = seen(draw(loss))
    assert shown["w₁₂"] == ["∇ −0.0165", ".grad = 0"]
    assert "frozen" in legend and "pile" not in legend


@pytest.mark.parametrize("products", [False, True])
@pytest.mark.parametrize("level", ["value", "neuron", "layer"])
@pytest.mark.parametrize("make", [xor_loss, batch_loss])
def test_a_second_pass_changes_no_derivative_and_draw_changes_no_grad(make, level, products):
    loss, pictures = make(xor_net()), []
    for _ in range(2):
        loss.backward()
        grads = [node.grad for node in topological_order(loss)]
        pictures.append(boxes(parsed(draw(loss, level=level, products=products))))
        assert grads == [node.grad for node in topological_order(loss)]
    once, twice = ([[x for x in box if x and ".grad" not in x] for box in p] for p in pictures)
    assert once == twice and pictures[0] != pictures[1]


def test_a_folded_box_shows_the_pile_up_inside_it():
    model = xor_net()
    loss = xor_loss(model)
    loss.backward()
    length = math.hypot(*(p.grad for p in model.layers[1].parameters()))
    loss.backward()
    assert seen(draw(loss, level="neuron"))[0]["y"][-1] == "c: ∇ −0.245, .grad = −0.491"
    assert seen(draw(loss, level="layer"))[0]["output"][-2:] == [
        f"‖∇‖ {length:#.3g}",
        f"‖.grad‖ = {2 * length:#.3g}",
    ]


def test_a_replay_says_nothing_of_the_grads_that_a_model_holds():
    model, (X, y) = xor_net(), nn.datasets.xor()
    history = nn.fit(model, X, y, epochs=2, snapshots=2, progress=False, backend="eager")
    xor_loss(model).backward()
    assert ".grad" not in str(nn.replay(model, X, y, history).frames[0].story)


def cells_of(name):
    cells = json.loads((NOTEBOOKS / name).read_text(encoding="utf-8"))["cells"]
    return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]


@pytest.mark.notebook
@pytest.mark.parametrize("name", ["01-chain-rule.ipynb", "03-xor.ipynb"])
def test_a_notebook_prints_and_draws_the_same_when_its_cells_are_run_again(name, capsys):
    cells, names, pictures = [x for x in cells_of(name) if "nn.sweep" not in x], {}, []

    def run(cell):
        exec(cell, names)
        names["draw"] = lambda *args, **options: pictures.append(draw(*args, **options).source)
        plt.close("all")
        return capsys.readouterr().out, pictures and pictures.pop()

    first = [run(cell) for cell in cells]
    for order in (range(len(cells)), reversed(range(len(cells)))):
        for i in order:
            assert run(cells[i]) == run(cells[i]) == first[i]
