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
