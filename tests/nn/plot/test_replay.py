import numpy as np
import pytest
from showing import trained_xor, xor_net

from gradwalk import nn
from gradwalk.nn.plot.replay import replay


@pytest.fixture(scope="module")
def run():
    return trained_xor(snapshots=[0, 100, 300])


def test_frames_hold_each_epochs_pass_and_the_model_is_left_alone(run):
    model = run[0]
    model.parameters()[0].grad = 7.0
    before = [(p.data, p.grad) for p in model.parameters()]
    first, _, last = replay(*run, example=1).frames
    assert [(p.data, p.grad) for p in model.parameters()] == before
    assert (first.epoch, last.epoch) == (0, 300)
    assert first.story.steps[0].data == pytest.approx(0.2410861800770134, rel=1e-14)
    assert last.story.steps[0].data == nn.mse(model([0, 1]), 1).data


def test_the_boundary_ends_by_separating_the_corners(run):
    (grid,) = replay(*run).frames[-1].scores
    corners = np.array(grid)[np.ix_([3, -4], [3, -4])]
    assert (corners > 0.5).tolist() == [[False, True], [True, False]]


def test_several_classes_get_a_grid_each_and_other_sizes_of_input_none(tmp_path):
    X, y = [[0, 0], [0, 1], [1, 0]], [0, 1, 2]
    model = nn.MLP(2, [3], seed=0)
    history = nn.fit(model, X, y, loss=nn.cross_entropy, epochs=2, snapshots=2)
    assert np.sum(replay(model, X, y, history).frames[0].scores, axis=0) == pytest.approx(1)
    model, (X, y) = nn.MLP(1, [1], seed=0), nn.datasets.line()
    shown = replay(model, X, y, nn.fit(model, X, y, epochs=2, snapshots=2))
    assert shown.plane is None
    assert shown.save(tmp_path / "line.html").exists()


def test_what_cannot_be_replayed_is_refused_with_the_remedy(run):
    model, X, y, history = run
    with pytest.raises(ValueError, match="snapshots="):
        replay(model, X, y, nn.fit(xor_net(), X, y, epochs=1))
    with pytest.raises(ValueError, match=r"13 weights.*has 3"):
        replay(nn.MLP(2, [1]), X, y, history)
    with pytest.raises(ValueError, match="from 0 to 3"):
        replay(model, X, y, history, example=4)


@pytest.mark.parametrize(("loss", "outputs"), [(nn.binary_cross_entropy, 1), (nn.cross_entropy, 3)])
def test_a_users_wrapper_round_a_loss_gets_the_same_boundary_and_classes(loss, outputs):
    X, y = [[0, 0], [0, 1], [1, 0]], [0, 1, 2 if outputs > 1 else 1]
    shown = []
    for function in (loss, lambda output, target: loss(output, target)):
        model = nn.MLP(2, [outputs], seed=0)
        optimizer = nn.SGD(model.parameters(), lr=1)
        history = nn.fit(model, X, y, function, optimizer, epochs=30, shuffle=False, snapshots=1)
        shown.append(replay(model, X, y, history))
    assert [point[2] for point in shown[1].plane.points] == y
    assert np.allclose(shown[0].frames[-1].scores, shown[1].frames[-1].scores)


def test_a_sample_of_many_examples_shows_classes_that_alternate():
    X, y, model = nn.datasets.moons(599)[0], np.arange(599) % 2, nn.MLP(2, [1], seed=0)
    shown = replay(model, X, y, nn.fit(model, X, y, epochs=0, snapshots=[0]))
    assert {point[2] for point in shown.plane.points} == {0, 1}


def logits_at(snapshot, X):
    """The outputs of a 2-8-1 ReLU net, in NumPy."""
    hidden = snapshot[:24].reshape(8, 3)
    return np.maximum(X @ hidden[:, :2].T + hidden[:, 2], 0) @ snapshot[24:32] + snapshot[32]


@pytest.mark.parametrize("backend", ["eager", "compiled"])
@pytest.mark.parametrize("batch_size", [None, 8])
def test_a_frames_loss_is_that_of_the_net_that_is_drawn(batch_size, backend):
    (X, y), model = nn.datasets.moons(40), nn.MLP(2, [8, 1], seed=1)
    sgd = nn.SGD(model.parameters(), 5)
    history = nn.fit(model, X, y, nn.binary_cross_entropy, sgd, 3, batch_size, seed=0, snapshots=3)
    frames = replay(model, X, y, history, backend=backend).frames
    for frame, snapshot in zip(frames, history.snapshots.values(), strict=True):
        z = logits_at(snapshot, X)
        assert frame.loss == pytest.approx(np.mean(np.logaddexp(0, z) - y * z))
    if batch_size is None:  # epochs are numbered alike
        assert [frame.loss for frame in frames[:-1]] == pytest.approx(history.loss)


def test_an_earlier_run_is_replayed_with_the_weights_that_were_frozen_then():
    (X, y), model = nn.datasets.xor(), nn.MLP(2, [2, 2, 1], activation="tanh", seed=0)
    model.layers[0].freeze()
    earlier = nn.fit(model, X, y, epochs=3, snapshots=1)
    loss = np.mean((nn.predict(model, X) - y) ** 2)
    model.unfreeze().layers[1].freeze()
    nn.fit(model, X, y, epochs=3)
    now = nn.predict(model, X).tolist()
    assert replay(model, X, y, earlier).frames[-1].loss == pytest.approx(loss)
    assert nn.predict(model, X).tolist() == now


def test_only_the_models_own_history_or_a_hand_made_one_is_replayed(run, tmp_path):
    model, X, y, history = run
    with pytest.raises(ValueError, match="another model"):
        replay(xor_net(), X, y, history)
    nn.save(model, tmp_path / "xor.safetensors")
    by_hand = nn.History(nn.mse, 1.0, history.loss, history.snapshots)
    expected = [frame.loss for frame in replay(*run).frames]
    for other, record in (nn.load(tmp_path / "xor.safetensors"), history), (xor_net(), by_hand):
        assert [frame.loss for frame in replay(other, X, y, record).frames] == expected


@pytest.mark.parametrize(
    ("widths", "loss", "lr"),
    [([1], nn.mse, 50), ([4, 1], nn.mse, 5), ([4, 4, 2], nn.cross_entropy, 1e4)],
)
def test_a_run_that_diverged_is_replayed_up_to_there(widths, loss, lr, tmp_path):
    (X, y), model = nn.datasets.moons(20), nn.MLP(2, widths, activation="leaky_relu", seed=1)
    with pytest.raises(nn.DivergenceError) as caught:
        nn.fit(model, X, y, loss, nn.SGD(model.parameters(), lr), 500, seed=0, snapshots=500)
    history = caught.value.history
    shown = replay(model, X, y, history)
    assert [frame.loss for frame in shown.frames] == pytest.approx(history.loss)
    assert shown.save(tmp_path / "diverged.html").exists()
