import re
from pathlib import Path

import numpy as np
import pytest
from cases.library_hard_derivatives import RULES, cases, in_torch

from gradwalk.autograd import Value
from gradwalk.autograd.testing import assert_gradient, check_gradient

torch = pytest.importorskip("torch")

both_precisions = pytest.mark.parametrize("dtype", [torch.float32, torch.float64])


def normal(*shape, dtype=torch.float32):
    return torch.tensor(np.random.default_rng(shape).normal(size=shape), dtype=dtype)


def square(backward=lambda m, x, g: 2 * x * g):
    return in_torch(lambda m, x: x * x, backward)


def affine(factor):
    class Affine(torch.autograd.Function):
        @staticmethod
        def forward(context, x, W, b):
            context.save_for_backward(x, W)
            return x @ W + b

        @staticmethod
        def backward(context, grad):
            x, W = context.saved_tensors
            return factor * grad @ W.T, x.T @ grad, grad.sum(0)

    return Affine.apply


@pytest.mark.parametrize("name", RULES)
def test_the_cases_that_are_labelled_right_agree_with_autograd(name):
    forward, backward, _, span = RULES[name]
    x = torch.linspace(*span, 5, dtype=torch.float64, requires_grad=True)
    y = forward(torch, x)
    grad = normal(*y.shape, dtype=torch.float64)
    torch.testing.assert_close(backward(torch, x, grad), torch.autograd.grad(y, x, grad)[0])


@pytest.mark.parametrize("case", list(cases())[::3], ids=lambda case: case[0])
def test_float32_rules_get_the_right_verdict(case):
    _, forward, backward, at, right = case
    report = check_gradient(in_torch(forward, backward), torch.tensor(at, dtype=torch.float32))
    assert report.verdict == ("pass" if right else "fail")


@both_precisions
@pytest.mark.parametrize("shape", [(), (1,), (3,)])
def test_a_rule_that_ignores_the_incoming_gradient_fails(dtype, shape):
    f = square(lambda m, x, g: 2 * x)
    for wrapped in (f, lambda x: f(x).sum()):
        report = check_gradient(wrapped, normal(*shape, dtype=dtype))
        assert report.verdict == "fail"
        assert "ignores the incoming gradient" in report.causes[0]


def test_a_scalar_functions_rows_hold_its_gradient():
    report = check_gradient(lambda W: square()(W).sum(), torch.tensor([[1.0, 2], [3, 4]]))
    assert [(row.name, row.claim) for row in report.rows][2:] == [("W[1,0]", 6), ("W[1,1]", 8)]
    assert "PyTorch's backward pass" in str(report)


@pytest.mark.parametrize("at", [2.0, 2, [2.0], np.array([2.0, 3.0]), Value(2)], ids=repr)
@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: lambda x: 3 * f(x)])
def test_a_function_that_is_given_numbers_has_its_backward_checked(at, wrap):
    assert check_gradient(wrap(square()), at).verdict == "pass"
    report = check_gradient(wrap(square(lambda m, x, g: x * g)), at)
    assert report.verdict == "fail"
    assert "PyTorch" in report.checked


def test_a_function_that_reads_values_is_refused():
    w = Value(2)
    with pytest.raises(TypeError, match="never calls"):
        check_gradient(lambda: square()(w), [w])


@both_precisions
def test_tuples_and_dicts_of_tensors(dtype):
    at = {"x": normal(2, 3, dtype=dtype), "W": normal(3, 2, dtype=dtype)}
    at["b"] = normal(2, dtype=dtype)
    assert_gradient(affine(1), tuple(at.values()))
    assert_gradient(lambda p: affine(1)(*p.values()).tanh(), at)
    for point in (at, tuple(at.values())):
        report = check_gradient(affine(1.001), point)
        assert {row.name[0] for row in report.rows if row.verdict == "fail"} == {"x"}


@pytest.mark.parametrize(("factor", "verdict"), [(1, "pass"), (1.0002, "fail")])
def test_f_may_hold_float32_weights(factor, verdict):
    W, b = torch.nn.Parameter(normal(3, 2)), normal(2)

    def f(x):
        return 100 + affine(factor)(x.float(), W, b).sigmoid().mean()

    assert check_gradient(f, normal(2, 3)).verdict == verdict
    assert check_gradient(affine(factor), normal(2, 3), args=(W, b)).verdict == verdict
    assert (W.dtype, W.grad) == (torch.float32, None)


@pytest.mark.parametrize(("factor", "verdict"), [(1, "pass"), (1.001, "fail")])
def test_a_kernel_that_takes_only_float32(factor, verdict):
    def kernel(m, x):
        return torch.from_numpy(np.sin(x.detach().numpy(), dtype=np.float32))

    f = in_torch(kernel, lambda m, x, g: factor * g * x.cos())
    assert check_gradient(f, normal(3)).verdict == verdict


def test_a_rule_that_overflows_only_in_float32_fails():
    f = in_torch(lambda m, x: m.logaddexp(x, 0 * x), lambda m, x, g: g * x.exp() / (1 + x.exp()))
    assert_gradient(f, torch.tensor(100.0, dtype=torch.float64))
    report = check_gradient(f, torch.tensor(100.0))
    assert report.verdict == "fail"
    assert "In float64" in str(report)


@pytest.mark.parametrize("setting", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_tensors_and_settings_are_left_alone(setting):
    leaf, plain = torch.nn.Parameter(normal(2)), normal(2)
    leaf.grad, inner = torch.ones(2), leaf.exp()
    random_state = torch.get_rng_state()

    def f(a, b, c):
        torch.default_generator.manual_seed(1)
        return a.mul_(2) * b * c * torch.rand(2)

    with setting():
        before = torch.is_grad_enabled()
        assert [row.verdict for row in check_gradient(f, (leaf, plain, inner)).rows] == ["pass"] * 6
        assert_gradient(lambda x: x * inner, plain)
        assert torch.is_grad_enabled() == before
    assert torch.equal(leaf, normal(2))
    assert (leaf.grad.tolist(), plain.grad, plain.requires_grad) == ([1, 1], None, False)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert torch.get_default_dtype() == torch.float32
    inner.sum().backward()  # its graph has not been freed


def test_a_modules_parameters_are_nudged_in_place_and_restored():
    torch.manual_seed(0)
    model, X = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.Tanh()), normal(4, 3)
    model[0].bias.requires_grad_(False)
    loss = model(X).sum()
    loss.backward(retain_graph=True)

    def state():
        return repr([(p, p.grad, p.data_ptr()) for p in model.parameters()])

    before = state()
    report = check_gradient(lambda: square()(model(X)).mean(), model)
    assert (report.verdict, report.rows[5].name) == ("pass", "0.weight[1,2]")
    wrong = square(lambda m, x, g: 2.001 * x * g)
    assert check_gradient(lambda: wrong(model(X)).mean(), model.parameters()).verdict == "fail"
    assert state() == before
    loss.backward()
    assert_gradient(model, X)


def test_a_function_that_reads_the_original_in_place_of_its_argument_does_not_pass():
    w = torch.nn.Parameter(normal(2))
    assert check_gradient(lambda _: square()(w).sum(), w).verdict == "inconclusive"


def test_an_input_that_gets_no_gradient_is_named():
    report = check_gradient(lambda a, b: a * b.detach(), (normal(2), normal(1)))
    assert report.verdict == "fail"
    assert "No gradient reaches b" in str(report)


def test_labels_options_and_masks_are_held_still_and_listed():
    def f(z, labels, scale, mask):
        return scale * torch.nn.functional.cross_entropy(z * mask.detach(), labels)

    at = (normal(2, 3).requires_grad_(), torch.tensor([0, 2]), 0.5, torch.ones(3))
    report = check_gradient(f, at)
    assert (report.verdict, len(report.rows)) == ("pass", 6)
    assert report.checked.endswith("labels, scale, mask")


def test_args_may_fill_an_optional_argument():
    assert check_gradient(lambda x, k=2: k * x, torch.tensor(1.0), args=(3,)).rows[0].claim == 3


def test_every_output_of_a_tuple_counts():
    assert_gradient(lambda x: (x.sum(), square()(x), x.argmax()), normal(3))
    assert not check_gradient(lambda x: (x.sum(), square(lambda m, x, g: x * g)(x)), normal(3))


def test_a_gradient_function_gets_tensors_and_is_what_is_checked():
    wrong = square(lambda m, x, g: x * g)
    report = check_gradient(wrong, normal(3), lambda x: torch.diag(2 * x))
    assert (report.verdict, report.checked) == ("pass", "the gradient function that you passed")
    assert not check_gradient(lambda x: x.sin().sum(), normal(3), lambda x: 1.001 * x.cos())


def test_a_gradient_function_may_call_backward():
    def gradient(x):
        x.sin().sum().backward()
        return x.grad

    assert_gradient(lambda x: x.sin().sum(), normal(2), gradient)


@pytest.mark.parametrize(
    ("f", "at", "words"),
    [
        (torch.sin, torch.tensor([1, 2]), "integers"),
        (lambda x: x.sum().item(), torch.ones(2), r"without \.item"),
        (lambda x: torch.sin(x), 1.0, "give that library's arrays"),
    ],
)
def test_misuse_is_explained(f, at, words):
    with pytest.raises(TypeError, match=words):
        check_gradient(f, at)


def test_the_manuals_example_which_needs_pytorch_runs():
    page = (Path(__file__).parents[3] / "docs" / "testing.md").read_text("utf-8")
    (example,) = re.findall(r"^```py\n(.*?)^```", page, re.S | re.M)
    exec(example, {"check_gradient": check_gradient})


@pytest.mark.parametrize("point", [lambda m: m, lambda m: list(m.parameters())])
def test_a_models_buffers_are_as_they_were(point):
    norm, x = torch.nn.BatchNorm1d(2), torch.tensor([[5.0, 1], [6, 3], [9, 4]])
    assert check_gradient(lambda: norm(x).pow(3).sum(), point(norm)).verdict == "pass"
    assert (norm.running_mean.tolist(), int(norm.num_batches_tracked)) == ([0, 0], 0)
    assert norm.running_mean.dtype == torch.float32
