import copy
import pickle

import numpy as np
import pytest

from gradwalk import autograd as ag
from gradwalk import nn
from gradwalk.autograd import Value
from gradwalk.nn.methods import Accuracy

RNG = np.random.default_rng(0)


def data(values):
    return np.array([v.data for v in np.ravel(values)])


def arrays(model):
    return {name: data(t).reshape(t.shape) for name, t in model.named_parameters().items()}


def conv_net(seed=0):
    return nn.Sequential(
        nn.Conv2d((1, 4, 4), 2, activation="tanh", seed=seed),
        nn.Downsample((2, 4, 4)),
        nn.Conv2d((8, 2, 2), 2, activation="tanh", seed=seed),
        nn.AvgPool2d((2, 2, 2)),
        nn.Layer(2, 2, nonlin=False, seed=seed),
    )


def test_sequential_is_its_steps_in_order():
    first, last = nn.Layer(2, 3, nonlin=False, seed=0), nn.Layer(3, 2, nonlin=False, seed=1)
    model = nn.Sequential(first, "tanh", last, ag.softmax)
    w = arrays(model)
    logits = w["2.weight"] @ np.tanh(w["0.weight"] @ [1, 2])
    assert data(model([1, 2])) == pytest.approx(np.exp(logits) / np.exp(logits).sum())
    assert data(model[:3]([1, 2])) == pytest.approx(logits)
    assert model[2] is last and len(nn.Sequential([first, last])) == 2


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([nn.Layer(2, 3), nn.Layer(4, 1)], "3 outputs.*4 inputs"),
        ([nn.Layer(2, 3), ag.tanh, nn.Neuron(5)], "3 outputs.*5 inputs"),
        ([nn.MLP(2, [3, 6]), nn.Sequential(nn.MLP(7, [1]))], "6 outputs.*7 inputs"),
        ([nn.Conv2d((4, 4), 2), nn.Layer(16, 1)], "32 outputs.*16 inputs"),
        ([nn.Conv2d((4, 4), 4), nn.AvgPool2d((1, 8, 8))], r"\(4, 4, 4\).*\(1, 8, 8\)"),
        ([], "at least one"),
    ],
)
def test_sizes_are_checked_when_a_sequential_is_built(steps, message):
    with pytest.raises(ValueError, match=message):
        nn.Sequential(*steps)


@pytest.mark.parametrize(("kernel", "stride", "padding"), [(3, 1, 1), (2, 2, 0), (3, 2, 2)])
def test_convolution_matches_numpys_sliding_windows(kernel, stride, padding):
    conv = nn.Conv2d((2, 5, 4), 3, kernel, stride=stride, padding=padding, seed=0)
    conv.neurons[1].b.data = 0.5
    image, w = RNG.normal(size=(2, 5, 4)), arrays(conv)
    padded = np.pad(image, [(0, 0), (padding,) * 2, (padding,) * 2])
    patches = np.lib.stride_tricks.sliding_window_view(padded, (kernel, kernel), (1, 2))
    sums = np.einsum("cyxij,ocij->oyx", patches[:, ::stride, ::stride], w["weight"])
    expected = np.maximum(sums + w["bias"][:, None, None], 0)
    assert conv.out_shape == expected.shape
    assert data(conv(image)) == pytest.approx(expected.ravel())
    assert nn.predict(conv, [image])[0] == pytest.approx(expected.ravel())


def test_pooling_averages_windows_or_down_to_a_grid():
    image = RNG.normal(size=(2, 6, 6))
    expected = image.reshape(2, 2, 3, 2, 3).mean(axis=(2, 4)).ravel()
    assert data(nn.AvgPool2d((2, 6, 6), 3)(image)) == pytest.approx(expected)
    assert data(nn.AvgPool2d((2, 6, 6), grid=2)(image)) == pytest.approx(expected)
    assert list(data(nn.AvgPool2d((3, 3), grid=2)(range(9)))) == [2, 3, 5, 6]


def test_downsampling_inverts_exactly():
    down, x = nn.Downsample((3, 4, 6)), [Value(n) for n in RNG.normal(size=72)]
    y = down(x)
    assert down.out_shape == (12, 2, 3)
    assert list(data(y)[6:12]) == list(data(x).reshape(3, 4, 6)[0, 0::2, 1::2].ravel())
    assert down.inverse(y) == x


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: nn.Downsample((1, 3, 4)), "even"),
        (lambda: nn.AvgPool2d((1, 5, 4)), "do not tile"),
        (lambda: nn.Conv2d((1, 2, 2), 1, 5, padding=0), "does not fit"),
        (lambda: nn.Conv2d(3, 8), "channels, height, width"),
        (lambda: nn.Conv2d((1, 2, 2), 1)([1, 2, 3]), "4 inputs, but got 3"),
        (lambda: nn.Conv2d((3, 4, 4), 1)(np.zeros((4, 4, 3))), "channels come last"),
    ],
)
def test_images_that_do_not_fit_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_conv_nets_gradient_matches_a_nudge():
    model, image = conv_net(), RNG.normal(size=16)
    nn.cross_entropy(model(image), 1).backward()
    for p in model.parameters()[::7]:
        losses, start = [], p.data
        for step in (1e-6, -1e-6, 0):
            p.data = start + step
            losses.append(nn.cross_entropy(model(image), 1).data)
        assert p.grad == pytest.approx((losses[0] - losses[1]) / 2e-6, abs=1e-8)


def test_every_weight_of_a_conv_net_has_its_own_name_and_its_steps_are_drawn():
    model = conv_net()
    assert len({p.label for p in model.parameters()}) == len(model.parameters())
    source = ag.draw(nn.cross_entropy(model(range(16)), 0), level="layer").source
    assert all(title in source for title in ("conv 1", "conv 2", "pool", "output"))


@pytest.mark.parametrize(
    "optimizer",
    [lambda p: nn.SGD(p, 0.1, momentum=0.9, weight_decay=0.1), nn.Adam],
    ids=["SGD", "Adam"],
)
def test_frozen_weights_keep_their_bits_under_an_earlier_optimiser(optimizer):
    model = nn.MLP(2, [3, 3, 1], activation="tanh", seed=0)
    options = {"optimizer": optimizer(model.parameters()), "epochs": 2, "seed": 0}
    nn.fit(model, *nn.datasets.xor(), **options)
    model.layers[1].freeze()
    before = arrays(model)
    nn.fit(model, *nn.datasets.xor(), **options)
    same = {name for name, now in arrays(model).items() if now.tobytes() == before[name].tobytes()}
    assert same == {"2.weight", "2.bias"}
    model.unfreeze()
    nn.fit(model, *nn.datasets.xor(), **options)
    assert (arrays(model)["2.weight"] != before["2.weight"]).all()


def test_a_partly_frozen_conv_net_trains_alike_on_both_backends():
    X, trained = RNG.normal(size=(4, 1, 4, 4)), []
    for backend in ("eager", "compiled"):
        model = conv_net()
        optimizer = nn.SGD(model.parameters(), 0.1, weight_decay=0.5)
        model[2].freeze()
        nn.fit(model, X, [0, 1, 1, 0], nn.cross_entropy, optimizer, 3, seed=0, backend=backend)
        trained.append(arrays(model))
    assert trained[1]["3.weight"].tobytes() == arrays(conv_net())["3.weight"].tobytes()
    for name, weights in trained[0].items():
        assert trained[1][name] == pytest.approx(weights, abs=1e-12)


def test_gradients_pass_through_frozen_weights():
    neuron, x = nn.Neuron(1, nonlin=False).freeze(), Value(2)
    neuron([x]).backward()
    assert (x.grad, neuron.w[0].grad, neuron.parameters()) == (neuron.w[0].data, 0, [])


def test_copies_stay_frozen():
    model = nn.MLP(2, [2, 1], seed=0)
    model.layers[0].freeze()
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert len(twin.parameters()) == 3 and len(twin.unfreeze().parameters()) == 9
    assert len(model.parameters()) == 3


def test_weights_are_found_and_named_in_any_container():
    class Net(nn.Module):
        def __init__(self):
            self.gain = Value(1)
            self.table = {"a": (Value(2), Value(3)), "b": [nn.Layer(1, 2), "text"]}
            self.grid = np.array([[Value(4), Value(5), Value(6)]])
            self.output, self.data = self.gain * 2, np.zeros(3)

    shapes = {name: tensor.shape for name, tensor in Net().named_parameters().items()}
    assert shapes == {
        "gain": (),
        "table.a": (2,),
        "table.b.0.weight": (2, 1),
        "table.b.0.bias": (2,),
        "grid": (1, 3),
    }
    assert len(Net().parameters()) == 10


def test_a_child_may_refer_to_its_parent_and_define_its_own_parameters():
    class Child(nn.Module):
        def __init__(self, parent):
            self.parent, self.w, self.fixed = parent, Value(1), Value(2)

        def parameters(self):
            return [p for p in super().parameters() if p is not self.fixed]

    parent = nn.Module()
    parent.b, parent.children = Value(0), [Child(parent), Child(parent)]
    parent.children.append(parent.children)
    assert parent.parameters() == [parent.b, parent.children[0].w, parent.children[1].w]
    assert len(parent.named_parameters()) == 5


def test_a_frozen_weight_can_still_be_set_by_hand():
    neuron = nn.Neuron(1, nonlin=False).freeze()
    neuron.w[0].data = 3
    assert neuron([2]).data == 6


def descent(model, X, y):
    history = nn.fit(model, np.ones((2, 18)), y, epochs=2, snapshots=2, backend="eager")
    return nn.plot.descent(model, X, y, history)


@pytest.mark.parametrize(
    "run",
    [
        lambda model, X, y: nn.predict(model, X),
        lambda model, X, y: nn.fit(model, X, y, epochs=1),
        lambda model, X, y: nn.diagnose(model, X, y),
        descent,
        lambda model, X, y: Accuracy(X, y, np.ones((2, 18)), y, epochs=1)(model),
        lambda model, X, y: Accuracy(np.ones((2, 18)), y, X, y, epochs=1)(model),
    ],
)
def test_images_with_their_channels_last_are_refused_before_they_are_flattened(run):
    model = nn.Sequential(nn.Conv2d((2, 3, 3), 1, seed=0), nn.Layer(9, 1, nonlin=False, seed=0))
    images = np.random.default_rng(0).random((2, 3, 3, 2))
    with pytest.raises(ValueError, match="moveaxis"):
        run(model, images, [0, 1])
    assert run(model, np.moveaxis(images, -1, 1), [0, 1]) is not None


@pytest.mark.parametrize("name", ["parent", "_owner"])
def test_freezing_a_child_leaves_its_parent_and_its_siblings_alone(name):
    model = nn.Module()
    model.gain, model.parts = Value(1), [nn.Neuron(2), nn.Neuron(3)]
    first, second = model.parts
    for part in model.parts:
        setattr(part, name, model)
    first.freeze()
    assert model.parameters() == [model.gain, *second.w, second.b]
    model.freeze()
    first.unfreeze()
    assert model.parameters() == first.parameters() == [*first.w, first.b]


def test_a_module_called_parent_that_does_not_hold_this_one_is_a_part():
    model = nn.Module()
    model.parent = nn.Neuron(2)
    assert model.parameters() == [*model.parent.w, model.parent.b]


def test_two_modules_that_hold_each_other_under_other_names_are_ambiguous():
    model = nn.Module()
    model.part = nn.Neuron(2)
    model.part.parent = model
    model.freeze().part.unfreeze()
    model.part.net = vars(model.part).pop("parent")
    for ask in (model.part.freeze, model.part.parameters, model.part.named_parameters):
        with pytest.raises(ValueError, match="refer to each other"):
            ask()


def test_a_net_whose_listed_layers_refer_back_to_it_counts_each_weight_once():
    model = nn.MLP(2, [3, 1])
    for layer in model.layers:
        layer.net = model
    assert len(model.parameters()) == 13
