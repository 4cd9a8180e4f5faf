"""`take` and `Embedding`, eagerly and compiled."""

import numpy as np
import pandas as pd
import pytest

from gradwalk import autograd as ag
from gradwalk import nn
from gradwalk.autograd import Value

BACKENDS = ["eager", "compiled"]
TOKENS = np.random.default_rng(0).integers(0, 5, (23, 3))


@pytest.mark.parametrize("index", [1, 1.0, np.int64(1), True, Value(1)])
@pytest.mark.parametrize("table", [[5, 6], (5, 6), np.array([5, 6]), pd.Series([5, 6], [1, 0])])
def test_an_item_is_taken_by_position(table, index):
    assert ag.take(table, index) == 6
    assert ag.jit(lambda i: ag.take(table, i))(1) == 6


def test_a_row_is_a_copy_that_holds_the_tables_own_nodes():
    table = [[Value(1), Value(2)], [Value(3), Value(4)]]
    row = ag.take(table, 1)
    assert row == table[1] and row is not table[1]


@pytest.mark.parametrize("table", [{0: 1}, {1}, "ab", Value(1), iter([1])])
def test_what_has_no_order_is_no_table(table):
    with pytest.raises(TypeError, match="list or an array"):
        ag.take(table, 0)


@pytest.mark.parametrize(("index", "named"), [(-1, "-1"), (0.5, "0.5"), (5, "5"), (1e30, "1e.30")])
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_bad_index_is_refused_by_name(index, named, backend):
    model, X = (
        nn.Sequential(nn.Embedding(5, 2), nn.Layer(2, 1)),
        [[1]] * 40 + [[index]] + [[2]] * 40,
    )
    computed = ag.jit(lambda v, i: ag.take([x * x for x in v], i))
    for attempt in (
        lambda: nn.predict(model, X, backend),
        lambda: nn.fit(model, X, [0] * 81, epochs=1, backend=backend),
        lambda: nn.fit(model, X, [0] * 81, epochs=1, batch_size=1, backend=backend),
        lambda: computed([1] * 5, index),
    ):
        with pytest.raises(ValueError, match=f"from 0 to 4, but it is {named}$"):
            attempt()


class Words(nn.Module):
    """Lookups: twice in one table, by a fixed index, tied, in numbers and computed."""

    def __init__(self):
        self.embedding, self.bias = nn.Embedding(5, 13, seed=0), [Value(k / 7) for k in range(5)]

    def forward(self, x):
        rows = self.embedding(x[0]), self.embedding(x[1]), self.embedding(2)
        hidden = [ag.tanh(a * b + c) for a, b, c in zip(*rows, strict=True)]
        logits = [ag.dot(row, hidden) for row in self.embedding.weight]
        chance = ag.take(ag.softmax(logits), x[2])
        return chance * ag.take(np.arange(5.0), x[0]) + ag.take(self.bias, x[1])


@pytest.mark.parametrize("batch_size", [1, 6])
@pytest.mark.parametrize("frozen", [False, True])
def test_both_backends_train_and_predict_alike(batch_size, frozen):
    results = []
    for backend in BACKENDS:
        model = Words()
        if frozen:
            model.embedding.freeze()
        options = {"epochs": 2, "batch_size": batch_size, "seed": 0, "backend": backend}
        losses = nn.fit(model, TOKENS, TOKENS[:, 0], **options).loss
        weights = [w.data for row in model.embedding.weight for w in row]
        results.append([*losses, *weights, *nn.predict(model, TOKENS, backend)])
    np.testing.assert_allclose(*results, rtol=1e-9)
    assert (weights == [w.data for w in Words().embedding.parameters()]) == frozen


def test_jit_differentiates_through_a_lookup_and_reads_outside_weights_afresh():
    square = ag.jit(lambda v, i: ag.take(v, i) ** 2)
    assert square.value_and_grad([1, 2, 3], 2)[1].tolist() == [0, 0, 6]
    assert ag.jit(ag.hessian(lambda v, i: ag.take(v, i) ** 3))([1, 2], 1).tolist() == [
        [0, 0],
        [0, 12],
    ]
    table = [Value(1), Value(2)]
    fast = ag.jit(lambda x, i: x * ag.take(table, i))
    fast(3, 1).backward()
    table[1].data = 5
    assert (table[1].grad, fast.map([3, 3], [0, 1]).tolist()) == (3, [3, 15])


def test_an_embedding_saves_loads_and_draws(tmp_path):
    model = nn.Sequential(nn.Embedding(5, 3, seed=0), nn.Layer(3, 1, nonlin=False, seed=0))
    assert nn.fit(model, TOKENS[:, 0], TOKENS[:, 1], epochs=300).backend == "compiled"
    nn.save(model, tmp_path / "model")
    loaded = nn.load(tmp_path / "model")
    assert np.array_equal(nn.predict(loaded, range(5)), nn.predict(model, range(5)))
    assert "E₂,₁" in ag.draw(loaded([2])).source


def test_pytorchs_embedding_loads_it_and_back(tmp_path):
    torch = pytest.importorskip("torch")
    from safetensors.torch import load_file, save_file

    ours, theirs = nn.Embedding(5, 3, seed=0), torch.nn.Embedding(5, 3).double()
    nn.save(ours, tmp_path / "ours")
    theirs.load_state_dict(load_file(tmp_path / "ours"))
    assert theirs(torch.tensor(4)).tolist() == [w.data for w in ours(4)]
    save_file(theirs.state_dict(), tmp_path / "theirs")
    assert nn.load(tmp_path / "theirs", nn.Embedding(5, 3))(4)[0].data == ours(4)[0].data


def test_a_table_of_tables_is_refused_with_the_remedy_when_compiled():
    table = np.arange(12.0).reshape(3, 2, 2)
    with pytest.raises(TypeError, match="one long list of rows"):
        ag.jit(lambda i, j: ag.take(ag.take(table, i), j))(2, 1)
