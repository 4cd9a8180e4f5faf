"""Programs written for micrograd. The expected numbers are those of micrograd 0.1.0."""

import random

import pytest

from gradwalk.autograd import Value
from gradwalk.nn import MLP, Layer, Neuron, datasets


def train_on_moons(Value, MLP):
    """A max-margin classifier with weight decay and a falling rate; the loss at each step."""
    random.seed(1337)
    X, labels = datasets.moons(20)
    model, losses = MLP(2, [8, 8, 1]), []
    for step in range(10):
        scores = [model(list(map(Value, row))) for row in X]
        margins = [(1 + -t * s).relu() for t, s in zip(labels * 2 - 1, scores, strict=True)]
        loss = sum(margins) * (1.0 / len(margins)) + 1e-4 * sum(p * p for p in model.parameters())
        model.zero_grad()
        loss.backward()
        for p in model.parameters():
            p.data -= (1.0 - 0.09 * step) * p.grad
        losses.append(loss.data)
    return losses


def test_a_training_program_gives_micrograds_numbers():
    losses = train_on_moons(Value, MLP)
    expected = [0.7339209812036438, 0.46752148765765955, 0.4136712946981846, 0.39890236076462815]
    assert losses[::3] == pytest.approx(expected, rel=1e-11)


def test_modules_mean_what_they_mean_in_micrograd():
    assert [layer.neurons[0].nonlin for layer in MLP(2, [3, 3, 1]).layers] == [True, True, False]
    assert not Neuron(2, False).nonlin and not Layer(2, 2, nonlin=False).neurons[0].nonlin
    assert isinstance(Layer(2, 1)([1, 2]), Value) and len(Layer(2, 3)([1, 2])) == 3


def test_a_graph_can_be_walked_through_prev_and_op():
    a = Value(2)
    product = a * 3
    y = product.relu()
    assert (y._prev, y._op, product._op) == ({product}, "ReLU", "*")
    assert sorted(node.data for node in product._prev) == [2, 3]
    assert (a._prev, a._op) == (set(), "")


def test_the_backward_pass_can_be_taken_by_hand_one_node_at_a_time():
    a, b = Value(2), Value(-3)
    c = a * b
    d = c + a * a
    d.grad = 1.0
    d._backward()
    assert (c.grad, a.grad) == (1, 0)
    for node in [*d._prev, a, b]:
        node._backward()
    assert (a.grad, b.grad) == (-3 + 4, 2)


def test_a_step_by_hand_never_leaves_a_nan():
    x = Value(0)
    y = x.sqrt()
    with pytest.raises(ArithmeticError, match="0 × inf"):
        y._backward()
    assert x.grad == 0


def test_backward_closures_fail_loudly_and_point_to_op():
    x = Value(1)
    with pytest.raises(AttributeError, match="Op"):
        x._backward = lambda: None
    with pytest.raises(TypeError, match="Op"):
        Value(2, (x,), "double")
    with pytest.raises(TypeError, match="Op"):
        Value(2, _children=(x,))
