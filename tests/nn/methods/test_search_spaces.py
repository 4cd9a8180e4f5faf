"""The nets that a search builds: cells, stages, dropped paths, their rewards and pictures."""

import json
import math
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from gradwalk import nn
from gradwalk.nn.methods import (
    Accuracy,
    Block,
    CellNet,
    LatencyReward,
    MnasNetSpace,
    NASNetSpace,
    NetSpace,
    PNASSpace,
    Stage,
    StageNet,
    draw_cell,
    drop_probability,
    fit_drop_path,
    measure_latency,
    plot_pareto,
    plot_search,
    search,
)
from gradwalk.nn.methods.search import drop_path, latency

X, Y = nn.datasets.moons(60)
X_VALID, Y_VALID = nn.datasets.moons(40, seed=1)
SPACES = [NASNetSpace(2, 1, width=4), PNASSpace(2, 2, width=4, inputs=2), MnasNetSpace(2, 1)]
every_space = pytest.mark.parametrize("space", SPACES, ids=lambda space: type(space).__name__)

NORMAL = [
    Block(0, "relu", 1, "identity", "concat"),
    Block(2, "tanh", 0, "identity"),
    Block(1, "tanh", 1, "relu", "concat"),
]
REDUCTION = [Block(0, "identity", 1, "relu")]


def affine(layer, x):
    weights = np.array([[w.data for w in neuron.w] for neuron in layer.neurons])
    return x @ weights.T + [neuron.b.data for neuron in layer.neurons]


def relu(x):
    return np.maximum(x, 0)


def numbers(net):
    return [p.data for p in net.parameters()]


def normal_by_hand(cell, last, earlier, masks):
    (a, b), (c, d), (e, f) = ([branch.layer for branch in pair] for pair in cell.blocks)

    def identity(layer, x):
        return x if x.shape[1] == cell.width else affine(layer, x)

    first = np.hstack([masks[0] * relu(affine(a, last)), identity(b, earlier)])
    second = masks[1] * np.tanh(affine(c, first)) + identity(d, last)
    third = [masks[2] * np.tanh(affine(e, earlier)), masks[3] * relu(affine(f, earlier))]
    return np.hstack([second, *third])


@pytest.mark.parametrize("masks", [None, [2, 0, 1.5, 3, 0.5, 0, 4, 2, 1.25]])
def test_a_stack_of_cells_computes_what_numpy_does(masks):
    net = CellNet(2, 3, NORMAL, REDUCTION, width=4, reductions=1, seed=0)
    m, stem = masks or [1] * 9, affine(net.stem, X[:5])
    first = normal_by_hand(net.cells[0], stem, stem, m[:4])
    left, right = net.cells[1].branches
    reduced = affine(left.layer, first) + m[4] * relu(affine(right.layer, stem))
    last = normal_by_hand(net.cells[2], reduced, first, m[5:])
    assert (first.shape[1], reduced.shape[1], last.shape[1]) == (12, 2, 6)
    found = [[out.data for out in net(x, masks)] for x in X[:5]]
    assert found == pytest.approx(affine(net.head, last), abs=1e-12)


def test_stages_compute_what_numpy_does():
    net = StageNet(2, 2, [Stage("relu", 3, True, 2), Stage("tanh", 3, False, 1)], seed=0)
    (a, b), (c,) = net.layers
    h = relu(affine(a, X))
    expected = affine(net.head, np.tanh(affine(c, h + relu(affine(b, h)))))
    assert nn.predict(net, X) == pytest.approx(expected, abs=1e-12)


def test_two_stages_give_576_different_nets():
    space = MnasNetSpace(1, 1, widths=[1, 2, 3])
    assert len({space.build(tokens).stages for tokens in space}) == space.size == 576


@pytest.mark.parametrize(
    "space",
    [*SPACES, NASNetSpace(2, 3, blocks=4, width=3), MnasNetSpace(2, 1, widths=[1])],
    ids=lambda space: type(space).__name__,
)
def test_the_widths_in_any_sampled_net_fit_together(space):
    for seed in range(15):
        net = space.build(space.sample(random.Random(seed)))
        assert nn.predict(net, X[:1]).size == net.nout


def test_swapping_a_blocks_branches_gives_the_same_net():
    space = PNASSpace(2, 1)
    a, b = space.build([0, 1, 0, 2, 1, 0, 0, 1]), space.build([0, 2, 0, 1, 0, 1, 1, 0])
    assert a.normal == b.normal == (Block(0, "relu", 0, "tanh"), Block(0, "relu", 2, "identity"))
    assert numbers(a) == numbers(b) != numbers(space.build([0, 1, 0, 2, 1, 0, 0, 1], seed=1))


def test_a_cell_can_be_stacked_deeper_and_wider_for_another_task():
    space = NASNetSpace(2, 1)
    tokens = space.sample(random.Random(0))
    net = space.build(tokens, nin=5, nout=3, width=12, repeats=2, reductions=2)
    normal, reduction = space.cells(tokens)
    assert normal != reduction
    assert [cell.cell for cell in net.cells] == ([normal, normal, reduction] * 3)[:-1]
    assert [cell.width for cell in net.cells] == [12, 12, 6, 6, 6, 3, 3, 3]
    assert nn.predict(net, np.ones((1, 5))).shape == (1, 3)


# ---- ScheduledDropPath ----


@pytest.mark.parametrize(
    ("cell", "step", "expected"),
    [(0, 0, 0), (0, 50, 0.05), (3, 25, 0.1), (3, 100, 0.4), (1, 900, 0.2)],
)
def test_the_chance_of_a_drop_grows_with_depth_and_time(cell, step, expected):
    assert drop_probability(0.4, cell, 4, step, 100) == pytest.approx(expected, rel=1e-15)


def test_masks_drop_at_the_scheduled_rate_and_keep_the_mean():
    net = CellNet(2, 1, REDUCTION, repeats=2)
    masks = drop_path.draw_masks(net, 0.8, np.full(20_000, 5), 10, np.random.default_rng(0))
    assert (masks == 0).mean(axis=0) == pytest.approx([0.2, 0.4], abs=0.01)
    assert masks.max(axis=0) == pytest.approx([1 / 0.8, 1 / 0.6])


def test_the_schedule_moves_with_each_batch(monkeypatch):
    real, seen = drop_path.draw_masks, []

    def spy(net, drop, step, steps, rng):
        seen.append((step.tolist(), steps))
        return real(net, drop, step, steps, rng)

    monkeypatch.setattr(drop_path, "draw_masks", spy)
    fit_drop_path(CellNet(2, 1, REDUCTION), X[:3], Y[:3], epochs=2, batch_size=2)
    assert seen == [([0, 0, 1], 4), ([2, 2, 3], 4)]


def trained(train, **options):
    net = CellNet(2, 1, NORMAL, REDUCTION, width=2, reductions=1, seed=0)
    train(net, X[::5], Y[::5], epochs=4, seed=0, **options)
    return numbers(net)


def test_dropping_nothing_is_plain_training():
    plain = trained(nn.fit, batch_size=None)
    assert trained(fit_drop_path, drop=0, batch_size=None) == pytest.approx(plain, abs=1e-9)
    assert trained(fit_drop_path, drop=0.6, batch_size=None) != pytest.approx(plain, abs=1e-4)


def test_both_backends_drop_the_same_paths():
    a, b = (trained(fit_drop_path, batch_size=5, backend=b) for b in ("eager", "compiled"))
    assert a == pytest.approx(b, abs=1e-7)


def test_a_net_learns_with_dropped_paths_and_predicts_without():
    net = CellNet(2, 1, NORMAL, REDUCTION, width=6, reductions=1, seed=0)
    history = fit_drop_path(net, X, Y, nn.binary_cross_entropy, epochs=150, seed=0)
    assert len(history.loss) == 150
    assert np.mean((nn.predict(net, X_VALID) > 0) == Y_VALID) >= 0.9
    assert net(X[0]).data == net(X[0]).data


def test_diverging_with_dropped_paths_leaves_finite_weights():
    net = CellNet(2, 1, NORMAL, seed=0)
    with pytest.raises(nn.DivergenceError, match="lower"):
        fit_drop_path(net, X, Y, optimizer=nn.SGD(net.parameters(), 1e3), seed=0)
    assert np.isfinite(numbers(net)).all()


# ---- Rewards ----


def share_right(net):
    scores = nn.predict(net, X_VALID)
    return np.mean((scores > 0 if scores.ndim == 1 else scores.argmax(axis=1)) == Y_VALID)


@every_space
def test_the_winner_comes_back_trained_and_can_be_saved(space, tmp_path):
    result = search(space, Accuracy(X, Y, X_VALID, Y_VALID, epochs=60, lr=0.03), "ppo", 6)
    net = result.model()
    assert share_right(net) == result.best.reward >= 0.9
    nn.save(net, tmp_path / "net.safetensors")
    loaded = nn.load(tmp_path / "net.safetensors")
    assert loaded.architecture() == net.architecture()
    assert nn.predict(loaded, X[:4]).tolist() == nn.predict(net, X[:4]).tolist()


def test_a_found_net_loads_where_only_nn_is_imported(tmp_path):
    net = CellNet(2, 1, NORMAL, seed=0)
    nn.save(net, tmp_path / "net")
    code = "from gradwalk import nn; print(nn.load('net')([1, 2]).data)"
    run = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert run.stdout.strip() == repr(net([1, 2]).data), run.stderr


def test_workers_train_the_same_nets():
    reward = Accuracy(X, Y, X_VALID, Y_VALID, epochs=1, seed=None)
    one, two = (search(SPACES[1], reward, budget=7, n_jobs=n) for n in (1, 2))
    assert one.trials == two.trials
    assert numbers(one.model()) == numbers(two.model())


def test_a_space_of_ones_own_needs_only_build():
    class Widths(NetSpace):
        def build(self, tokens):
            model = nn.MLP(2, [1 + tokens[0], 1])
            model.layers[0].freeze()
            return model

    result = search(Widths([4]), lambda net: net([1, 2]).data, "pnas", 4)
    assert [result.model(t)([1, 2]).data for t in result.trials] == [
        t.reward for t in result.trials
    ]


def test_validation_data_is_not_trained_on():
    a, b = nn.MLP(2, [3, 1], seed=0), nn.MLP(2, [3, 1], seed=0)
    right = Accuracy(X, Y, X_VALID, Y_VALID, epochs=3)(a)
    wrong = Accuracy(X, Y, X_VALID, 1 - Y_VALID, epochs=3)(b)
    assert numbers(a) == numbers(b) and right + wrong == pytest.approx(1)


@pytest.mark.parametrize(
    "spell",
    [
        lambda y: pd.Series(np.array(["cat", "dog"])[y]),
        lambda y: (2 * label - 1 for label in y),
        lambda y: y.astype(bool),
        lambda y: np.eye(2)[y],
    ],
)
def test_labels_can_be_spelled_in_any_way(spell):
    a, b = nn.MLP(2, [2], seed=0), nn.MLP(2, [2], seed=0)
    reward = Accuracy(pd.DataFrame(X), spell(Y), X_VALID.tolist(), spell(Y_VALID), epochs=3)
    assert reward(a) == Accuracy(X, Y, X_VALID, Y_VALID, epochs=3)(b) == share_right(b)
    assert reward.score(a, X_VALID, spell(Y_VALID)) == share_right(b)
    assert numbers(a) == numbers(b)


def test_latency_times_compiled_runs_and_no_tracing(monkeypatch):
    model = nn.MLP(2, [3, 1])

    def repeat(run, number, repeat):
        model.forward = None  # so neither tracing nor eager code can run from here on
        assert run().shape == (100, 1)
        return [5.0, 3.0, 4.0]

    monkeypatch.setattr(latency.timeit, "repeat", repeat)
    assert measure_latency(model, nin=2, rows=100) == 0.03


def test_held_out_columns_are_matched_by_name():
    scores = [
        Accuracy(FRAME, Y, valid, Y, epochs=30)(nn.MLP(2, [3, 1], seed=0))
        for valid in (FRAME, FRAME[["b", "a"]], FRAME[["b", "a"]].to_numpy())
    ]
    assert scores[0] == scores[1] != scores[2]


def test_a_net_that_cannot_be_compiled_is_still_scored():
    def branching(z):
        return z if z > 0 else 0 * z

    a, b = (nn.MLP(2, [3, 1], activation=f, seed=0) for f in (branching, "relu"))
    reward = Accuracy(X, Y, X_VALID, Y_VALID, epochs=3)
    assert reward(a) == reward(b)
    assert numbers(a) == pytest.approx(numbers(b), abs=1e-7)


def test_a_search_measures_latency_by_default():
    result = search(SPACES[2], LatencyReward(lambda net: 1, target=1, kind="hard"), budget=2)
    assert all(0 < trial.latency < math.inf for trial in result.trials)


FRAME = pd.DataFrame(X, columns=["a", "b"])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: NASNetSpace(2, 1, operations=["conv"]), ValueError, "identity, linear, relu"),
        (lambda: NASNetSpace(2, 1, width=2, reductions=2), ValueError, "cannot be halved"),
        (lambda: PNASSpace(2, 1).build([0, 1, 0]), ValueError, "but got 3"),
        (lambda: PNASSpace(2, 1).build([0] * 4, depth=3), TypeError, "not depth"),
        (lambda: MnasNetSpace(2, 1, widths=8), ValueError, "list such as"),
        (lambda: CellNet(2, 1, [Block(2, "relu", 0, "relu")]), ValueError, "states 0 to 1"),
        (lambda: CellNet(2, 1, NORMAL)([1, 2], [1]), ValueError, "4 masks, but got 1"),
        (lambda: fit_drop_path(nn.MLP(2, [1]), X, Y), TypeError, "use fit"),
        (lambda: fit_drop_path(CellNet(2, 1, NORMAL), X, Y, drop=1), ValueError, "below 1"),
        (lambda: fit_drop_path(CellNet(3, 1, NORMAL), X, Y), ValueError, "3 inputs, but got 2"),
        (lambda: Accuracy(X, Y, X, Y)(nn.MLP(2, [3])), ValueError, "nout=2"),
        (lambda: Accuracy(X, Y, X, Y)((0, 1)), TypeError, "builds nets"),
        (lambda: Accuracy(X, Y, X, Y.astype(str)), ValueError, "Write them alike"),
        (lambda: Accuracy(X, Y, X[:, :1], Y), ValueError, "2 columns"),
        (lambda: Accuracy(FRAME, Y, FRAME.rename(columns={"a": "c"}), Y), ValueError, "rename"),
        (lambda: draw_cell((0, 1, 0, 1)), TypeError, r"result.model\(\)"),
    ],
)
def test_bad_input_is_explained(call, error, words):
    with pytest.raises(error, match=words):
        call()


# ---- Pictures ----


def test_a_drawn_cell_shows_each_branch_and_where_it_leads():
    plain = draw_cell(CellNet(2, 1, NORMAL, REDUCTION, reductions=1)).pipe("json", encoding="utf-8")
    graph = json.loads(plain)
    labels = {node["_gvid"]: node["label"] for node in graph["objects"]}
    edges = [(edge["tail"], edge["head"]) for edge in graph["edges"]]
    branches = [
        (labels[a], labels[b], labels[d])
        for a, b in edges
        for c, d in edges
        if b == c and labels[b].startswith(("dense", "identity"))
    ]
    assert sorted(branches) == [
        ("concat", "dense, tanh", "add"),
        ("earlier input", "dense, relu", "add"),
        ("earlier input", "dense, relu", "concat"),
        ("earlier input", "dense, tanh", "concat"),
        ("earlier input", "identity", "concat"),
        ("input", "dense, relu", "concat"),
        ("input", "identity", "add"),
        ("input", "identity", "add"),
    ]


def test_plots_show_the_best_so_far_and_the_front():
    accuracies = {1: 0.5, 2: math.nan, 3: 0.4, 4: 0.9}
    space = MnasNetSpace(2, 1, stages=1, operations=["relu"], widths=[1, 2, 3, 4], repeats=[1])
    reward = LatencyReward(
        lambda net: accuracies[net.head.nin], 9, "hard", latency=lambda net: net.head.nin
    )
    result = search(space, reward, lambda s, run, *_: run([(0, i, 0, 0) for i in range(4)]))
    assert plot_search(result).lines[0].get_ydata().tolist() == [0.5, 0.5, 0.5, 0.9]
    assert plot_pareto(result).lines[0].get_xydata().tolist() == [[1, 0.5], [4, 0.9]]
    pyplot.close("all")


@pytest.mark.parametrize(
    ("net", "damage"),
    [
        *((CellNet(2, 1, NORMAL), {name: 10**4}) for name in ("nin", "nout", "width", "repeats")),
        (StageNet(2, 1, [Stage("relu", 4)]), {"nin": 10**4}),
        (StageNet(2, 1, [Stage("relu", 4)]), {"stages": [["relu", 10**4, False, 1]]}),
        (StageNet(2, 1, [Stage("relu", 4)]), {"stages": [["relu", 4, False, 10**4]]}),
    ],
)
def test_a_file_that_asks_for_a_huge_net_is_refused_before_it_is_built(net, damage, tmp_path):
    nn.save(net, path := tmp_path / "net")
    with safe_open(path, "numpy") as file:
        metadata = file.metadata()
    description = json.loads(metadata["architecture"])
    description["settings"] |= damage
    save_file(load_file(path), path, metadata | {"architecture": json.dumps(description)})
    with pytest.raises(ValueError, match="needs more than the"):
        nn.load(path)


@every_space
def test_no_whole_net_is_taken_for_too_large(space):
    rng = random.Random(0)
    for net in (space.build(space.sample(rng)) for _ in range(20)):
        assert net.least_weights(**net.architecture()) <= len(net.parameters())
