"""Backward passes for PyTorch and JAX, each right and with mistakes. Model-written.

A rule is written once, against `m`, which is `torch` or `jax.numpy`. The tests confirm each right
one against the library's own derivative of the forward pass.
"""

from functools import partial

import numpy as np

C = (2 / np.pi) ** 0.5


def sigmoid(m, x):
    return 1 / (1 + m.exp(-x))


def softmax(m, x):
    return m.exp(x) / m.exp(x).sum()


def gelu_backward(m, x, g, three=3):
    t = m.tanh(C * (x + 0.044715 * x**3))
    return g * ((1 + t) / 2 + x * (1 - t * t) * C * (1 + three * 0.044715 * x * x) / 2)


def spread(m, x, eps=1e-3):
    return m.sqrt(((x - x.mean()) ** 2).mean() + eps)


def layer_norm_backward(m, x, g, eps=1e-3):
    y = (x - x.mean()) / spread(m, x, eps)
    return (g - g.mean() - y * (g * y).mean()) / spread(m, x, eps)


def backwards(m, x):
    return m.flip(x, (0,))


# name: the forward pass, the right backward pass, a plausible mistake, the range of the inputs
RULES = {
    "cube": (
        lambda m, x: x**3,
        lambda m, x, g: g * 3 * x * x,
        lambda m, x, g: m.abs(g) * 3 * x * x,
        (-3, 3),
    ),
    "exp": (
        lambda m, x: m.exp(x),
        lambda m, x, g: g * m.exp(x),
        lambda m, x, g: g * m.exp(m.clip(x, -8, None)),
        (-10, 10),
    ),
    "log": (
        lambda m, x: m.log(x),
        lambda m, x, g: g / x,
        lambda m, x, g: g / (x + 1e-6),
        (1e-4, 1e-2),
    ),
    "tanh": (
        lambda m, x: m.tanh(x),
        lambda m, x, g: g * (1 - m.tanh(x) ** 2),
        lambda m, x, g: g * (1 - m.abs(m.tanh(x))),
        (-7, 7),
    ),
    "sigmoid": (
        sigmoid,
        lambda m, x, g: g * sigmoid(m, x) * (1 - sigmoid(m, x)),
        lambda m, x, g: g * (sigmoid(m, x) * (1 - sigmoid(m, x)) + 1e-5),
        (-12, 12),
    ),
    "silu": (
        lambda m, x: x * sigmoid(m, x),
        lambda m, x, g: g * sigmoid(m, x) * (1 + x * (1 - sigmoid(m, x))),
        lambda m, x, g: g * sigmoid(m, x),
        (6, 12),
    ),
    "gelu": (
        lambda m, x: x * (1 + m.tanh(C * (x + 0.044715 * x**3))) / 2,
        gelu_backward,
        partial(gelu_backward, three=2.9),
        (-4, 4),
    ),
    "relu6": (
        lambda m, x: m.clip(x, 0, 6),
        lambda m, x, g: g * ((x > 0) & (x < 6)),
        lambda m, x, g: g * (x > 0),
        (-2, 8),
    ),
    "offset_sin": (
        lambda m, x: 1000 + m.sin(30 * x),
        lambda m, x, g: g * 30 * m.cos(30 * x),
        lambda m, x, g: g * m.cos(30 * x),
        (-1, 1),
    ),
    "power_of_2": (
        lambda m, x: 2**x,
        lambda m, x, g: g * 2**x * float(np.log(2)),
        lambda m, x, g: g * 2**x * 0.6931,
        (-3, 3),
    ),
    "softmax": (
        softmax,
        lambda m, x, g: softmax(m, x) * (g - (g * softmax(m, x)).sum()),
        lambda m, x, g: g * softmax(m, x) * (1 - softmax(m, x)),
        (-5, 5),
    ),
    "logsumexp": (
        lambda m, x: m.log(m.exp(x).sum()),
        lambda m, x, g: g * softmax(m, x),
        lambda m, x, g: m.clip(g, 0, None) * softmax(m, x),
        (-8, 8),
    ),
    "norm": (
        lambda m, x: m.sqrt((x * x).sum()),
        lambda m, x, g: g * x / m.sqrt((x * x).sum()),
        lambda m, x, g: g * g * x / m.sqrt((x * x).sum()),
        (-100, 300),
    ),
    "layer_norm": (
        lambda m, x: (x - x.mean()) / spread(m, x),
        layer_norm_backward,
        partial(layer_norm_backward, eps=0),
        (0, 3),
    ),
    "cumsum": (
        lambda m, x: m.cumsum(x, 0),
        lambda m, x, g: backwards(m, m.cumsum(backwards(m, g), 0)),
        lambda m, x, g: m.cumsum(g, 0),
        (-3, 3),
    ),
}


def cases():
    """(name, forward, backward, point, whether it is right), with three wrong for each right."""
    rng = np.random.default_rng(0)
    for name, (forward, right, mistake, (low, high)) in RULES.items():
        at = np.linspace(low, high, 6) + rng.uniform(-0.01, 0, 6) * (high - low) * (low <= 0)
        wrongs = {
            "mistake": mistake,
            "rel1e-4": lambda m, x, g, right=right: 1.0001 * right(m, x, g),
            "ignores_incoming": lambda m, x, g, right=right: right(m, x, m.ones_like(g)),
        }
        yield name, forward, right, at, True
        for kind, wrong in wrongs.items():
            yield f"{name}_{kind}", forward, wrong, at, False


def in_torch(forward, backward):
    import torch

    class Custom(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return forward(torch, x)

        @staticmethod
        def backward(context, grad):
            return backward(torch, *context.saved_tensors, grad)

    return Custom.apply


def in_jax(forward, backward):
    import jax

    m = jax.numpy
    custom = jax.custom_vjp(lambda x: forward(m, x))
    custom.defvjp(lambda x: (forward(m, x), x), lambda x, grad: (backward(m, x, grad),))
    return custom
