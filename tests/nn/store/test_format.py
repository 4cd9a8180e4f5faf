import os
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from gradwalk import autograd as ag
from gradwalk import nn
from gradwalk.autograd import Value
from gradwalk.nn.methods import DDML, Layerwise

CASES = Path(__file__).parents[2] / "cases"
X, Y = nn.datasets.moons(8)
AB = pd.DataFrame(X, columns=["a", "b"])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def mlp(activation="tanh", seed=0):
    return nn.MLP(2, [2, 1], activation=activation, seed=seed)


class Net(nn.Module):
    def __init__(self, body=None, **held):
        self.body = body or mlp()
        vars(self).update(held)

    def forward(self, x):
        return self.body(x)


class Centred(nn.Module):
    def __init__(self, mean=(0.0, 0.0), gain=1.0):
        self.body, self.mean, self.gain = nn.Layer(2, 1, False, seed=0), np.array(mean), gain

    def forward(self, x):
        return self.gain * self.body([a - m for a, m in zip(x, self.mean, strict=True)])


def sample():
    """The model in format-2.safetensors: 3·(2·(a − 100) − (b − 10) + 0.5)."""
    model = Centred([100.0, 10.0], 3.0)
    for weight, number in zip(model.parameters(), [2, -1, 0.5], strict=True):
        weight.data = number
    model.fitted_columns = ["a", "b"]
    return model


def test_a_file_of_format_2_opens():
    """Never write this file again: it stands for the files that users already have."""
    model = nn.load(CASES / "format-2.safetensors", Centred())
    assert nn.predict(model, pd.DataFrame({"b": [11], "a": [102]})).tolist() == [10.5]


def test_no_flipped_bit_loads_as_another_model(path):
    nn.save(sample(), path)
    whole = path.read_bytes()
    for i, byte in enumerate(whole):
        path.write_bytes(whole[:i] + bytes([byte ^ 1 << i % 8]) + whole[i + 1 :])
        with pytest.raises(ValueError, match="cannot load"):
            nn.load(path, Centred())


def test_a_flipped_weight_is_called_damage_and_changes_no_model(path):
    nn.save(mlp(), path)
    path.write_bytes((whole := path.read_bytes())[:-1] + bytes([whole[-1] ^ 64]))
    for model in (None, target := mlp(seed=1)):
        with pytest.raises(ValueError, match=r"damaged.*checksum"):
            nn.load(path, model)
    assert target([1, 2]).data == mlp(seed=1)([1, 2]).data


def test_the_same_model_saves_to_the_same_bytes_in_any_process(path):
    script = "import sys, test_format as t; t.nn.save(t.sample(), sys.argv[1])"
    folders = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    env = os.environ | {"PYTHONHASHSEED": "1", "PYTHONPATH": folders}
    subprocess.run([sys.executable, "-c", script, path], env=env, check=True)
    theirs = path.read_bytes()
    for model in (sample(), nn.load(path, Centred())):
        nn.save(model, path)
        assert path.read_bytes() == theirs


def test_pytorch_loads_a_model_with_names_and_arrays_strictly(path):
    torch, files = pytest.importorskip("torch"), pytest.importorskip("safetensors.torch")
    model = mlp()
    nn.fit(model, AB, Y, epochs=1, seed=0)
    model.mean = X.mean(axis=0)
    nn.save(model, path)
    net = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Tanh(), torch.nn.Linear(2, 1))
    net.double().load_state_dict(files.load_file(path), strict=True)
    assert net(torch.tensor(X))[:, 0].tolist() == pytest.approx(nn.predict(model, X))


# ---- Column names ----------------------------------------------------------------------------


def test_column_names_come_back_with_the_weights(path):
    model = nn.MLP(2, [2], seed=0)
    nn.fit(model, AB, AB.add_prefix("next "), epochs=1, seed=0)
    nn.save(model, path)
    for twin in (nn.load(path), nn.load(path, nn.Sequential(nn.Layer(2, 2, False)))):
        assert np.array_equal(nn.predict(twin, AB[["b", "a"]]), nn.predict(model, X))
        assert list(twin.fitted_targets) == ["next a", "next b"]


def test_the_names_of_a_part_come_back_too(path):
    nn.fit(body := mlp(), AB, Y, epochs=1, seed=0)
    nn.save(Net(body), path)
    assert nn.load(path, Net()).body.fitted_columns == ["a", "b"]


@pytest.mark.parametrize("is_foreign", [False, True])
def test_weights_without_names_take_away_the_old_ones(is_foreign, path):
    nn.save(mlp(), path)
    if is_foreign:
        save_file(load_file(path), path)
    nn.fit(model := mlp(), AB, Y, epochs=1, seed=0)
    assert nn.load(path, model).fitted_columns == []


@pytest.mark.parametrize("method", [DDML([2]), Layerwise([2])])
def test_the_methods_keep_their_names(method, path):
    nn.save(method.fit(AB, Y, 1), path)
    assert np.array_equal(nn.load(path).transform(AB[["b", "a"]]), method.transform(X))


def test_a_method_keeps_the_names_that_format_1_has_in_its_architecture(path):
    model = nn.Sequential(DDML([2]).fit(AB, Y, 1), "tanh")
    nn.save(model, path)
    with safe_open(path, "numpy") as file:
        old = {key: file.metadata()[key] for key in ("architecture", "frozen", "tied")}
    save_file(load_file(path), path, old | {"gradwalk_format_version": "1"})
    assert nn.load(path).fitted_columns == nn.load(path, model).fitted_columns == ["a", "b"]


# ---- Data beside the weights -----------------------------------------------------------------

DATA = [
    np.array([[1.5, np.nan]], np.float32),
    np.array([2**62 + 1]),
    np.array([True]),
    np.array(["setosa", "é"]),
    np.array(["setosa", 1], dtype=object),
    np.array(["2020-01-01"], "M8[D]"),
    np.array(2.0),
    np.zeros(0),
    np.float64(0.1),
    0.1,
    7,
    [0.5, [1, 2]],
    (np.ones(2), np.zeros(1)),
    {"mean": np.ones(2), (1, 2): None},
]


@pytest.mark.parametrize("data", DATA, ids=repr)
@pytest.mark.parametrize("fresh", [{}, {"data": None}, {"data": 0}])
def test_data_comes_back_exactly(data, fresh, path):
    nn.save(Net(data=data), path)
    back = nn.load(path, Net(**fresh)).data
    assert type(back) is type(data) and repr(back) == repr(data)


@dataclass(frozen=True)
class Stats:
    mean: np.ndarray
    lr: float = 0.1


@pytest.mark.parametrize(
    ("hold", "get"),
    [
        (lambda a: {"w": Value(1), "mean": a}, lambda held: held["mean"]),
        (lambda a: [Value(1), a], lambda held: held[1]),
        (lambda a: defaultdict(list, {3: a}), lambda held: held[3]),
        (lambda a: SimpleNamespace(mean=a), lambda held: held.mean),
        (lambda a: nn.Sequential(Centred(a)), lambda held: held[0].mean),
        (Stats, lambda held: held.mean),
    ],
)
def test_an_array_comes_back_from_any_depth(hold, get, path):
    nn.save(Net(held=hold(np.array([1.0, 2.0]))), path)
    assert get(nn.load(path, Net(held=hold(np.zeros(2)))).held).tolist() == [1, 2]


def test_an_array_on_one_of_our_modules_comes_back(path):
    model = mlp()
    model.mean = np.array([1.0, 2.0])
    nn.save(model, path)
    assert nn.load(path).mean.tolist() == [1, 2]


def test_switches_and_a_shared_configuration_are_left_alone(path):
    nn.save(Net(training=True, name="old", config=Stats(None, lr=0.1)), path)
    model = nn.load(path, Net(training=False, name="new", config=Stats(None, lr=0.5)))
    assert (model.training, model.name, model.config.lr) == (False, "new", 0.5)


def test_a_log_that_holds_results_is_no_obstacle(path):
    model = Net(log=[])
    model.log.append({"step": 1, "output": model([1, 2])})
    nn.save(model, path)
    assert nn.load(path, Net(log=[])).log == []


class Scaler:
    def __init__(self):
        self.mean_ = np.ones(2)

    def __call__(self, x):
        return x - self.mean_


@pytest.mark.parametrize(
    ("held", "name"),
    [
        (AB.mean(), "held`, a Series"),
        (np.ma.masked_array([1.0]), "held`, a MaskedArray"),
        ((Value(1), np.ones(2)), "held.1`, a ndarray inside a tuple"),
        (Scaler(), "held.mean_`, a ndarray inside a Scaler"),
        (nn.Sequential(Scaler()), "held.steps.0.mean_`"),
    ],
)
def test_an_array_that_could_not_come_back_is_refused_at_saving(held, name, path):
    with pytest.raises(ValueError, match=name):
        nn.save(Net(held=held), path)
    assert not path.exists()


@pytest.mark.parametrize(
    ("saved", "other", "cause"),
    [
        ({"mean": np.ones(3)}, {"mean": np.zeros(2)}, r"\(3,\) in the file, but \(2,\)"),
        ({}, {"mean": np.zeros(2)}, "lacks the model's 'mean'"),
        ({"mean": np.ones(2)}, {"mean": ag.mean}, "no place for its 'mean'"),
    ],
)
def test_arrays_that_do_not_match_are_refused_and_change_nothing(saved, other, cause, path):
    nn.save(Net(mlp(seed=1), gain=2.0, **saved), path)
    model = Net(gain=1.0, **other)
    with pytest.raises(ValueError, match=cause):
        nn.load(path, model)
    assert model.gain == 1 and model([1, 2]).data == mlp()([1, 2]).data


# ---- The known parts of a custom module ------------------------------------------------------


class Deep(nn.MLP):
    pass


class Cell(nn.Neuron):
    pass


@pytest.mark.parametrize(
    "build",
    [
        lambda f: Net(mlp(f)),
        lambda f: Net(heads={"a": [Net(mlp(f))]}),
        lambda f: Net(act=getattr(ag, f)),
        lambda f: Deep(2, [2, 1], activation=f),
        lambda f: Cell(2, activation=f),
        lambda f: nn.Sequential(Net(mlp(f))),
        lambda f: nn.Sequential(nn.Layer(2, 2, False), f, nn.Layer(2, 2), ag.softmax),
    ],
)
def test_the_known_parts_of_a_custom_model_are_compared(build, path):
    nn.save(build("tanh"), path)
    nn.load(path, build("tanh"))
    with pytest.raises(ValueError, match="'tanh' in the file, but 'relu'"):
        nn.load(path, build("relu"))


def test_a_custom_last_step_does_not_hide_the_layers_before_it(path):
    nn.save(nn.Sequential(*mlp().layers, ag.softmax), path)
    nn.load(path, mlp())
    with pytest.raises(ValueError, match="'tanh' in the file, but 'relu'"):
        nn.load(path, mlp("relu"))
