"""A tiny GPT: the compiled `fit` against JAX, PyTorch and a plain Value class.

    pip install jax torch
    python benchmarks/gpt.py

Everything runs in float64 on one core (Linux), and is timed in CPU seconds. It takes 2 minutes.
"""

import math
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gradwalk import autograd as ag
from gradwalk import nn

POSITIONS, HEADS, RATE, SEQUENCES = 8, 4, 0.001, 80_000


@dataclass
class Work:
    """Adam on random sequences, in order. Each token is the target of the one before."""

    batch: int
    tokens: int = 27
    width: int = 16

    def data(self, sequences):
        text = np.random.default_rng(0).integers(0, self.tokens, (sequences, POSITIONS + 1))
        return text[:, :-1], text[:, 1:]

    def weights(self):
        n, rng = self.width, np.random.default_rng(1)
        shapes = {"token": (self.tokens, n), "position": (POSITIONS, n), "head": (self.tokens, n)}
        shapes |= dict.fromkeys("qkvo", (n, n)) | {"up": (4 * n, n), "down": (n, 4 * n)}
        return {name: rng.normal(0, 0.08, shape) for name, shape in shapes.items()}


def logits(w, tokens, dot, softmax, take):
    """The model on scalars: one block, with RMS norm, attention and a ReLU layer."""

    def linear(name, x):
        return [dot(row, x) for row in w[name]]

    def norm(x):
        scale = (dot(x, x) / len(x) + 1e-5) ** -0.5
        return [number * scale for number in x]

    def plus(xs, ys):
        return [x + y for x, y in zip(xs, ys, strict=True)]

    keys, values, outputs, size = [], [], [], len(w["q"]) // HEADS
    for token, place in zip(tokens, w["position"], strict=True):
        x = norm(plus(take(w["token"], token), place))
        query, key, value = (linear(name, normed) for normed in [norm(x)] for name in "qkv")
        keys, values, heads = [*keys, key], [*values, value], []
        for head in (slice(start, start + size) for start in range(0, len(x), size)):
            shares = softmax([dot(query[head], k[head]) / math.sqrt(size) for k in keys])
            heads += [dot(shares, column) for column in zip(*(v[head] for v in values), strict=True)]
        x = plus(x, linear("o", heads))
        x = plus(x, linear("down", [z.relu() for z in linear("up", norm(x))]))
        outputs.append(linear("head", x))
    return outputs


def on_arrays(w, tokens, targets, xp, log_softmax):
    """The mean loss of the same model, for a batch, in JAX or PyTorch."""

    def norm(x):
        return x * ((x * x).mean(-1)[..., None] + 1e-5) ** -0.5

    x = norm(w["token"][tokens] + w["position"])
    q, k, v = ((norm(x) @ w[name].T).reshape(*tokens.shape, HEADS, -1) for name in "qkv")
    scores = xp.einsum("bihd,bjhd->bhij", q, k) / math.sqrt(q.shape[-1])
    scores = xp.where(xp.tril(xp.ones((POSITIONS, POSITIONS))) > 0, scores, -1e300)
    heads = xp.einsum("bhij,bjhd->bihd", xp.exp(log_softmax(scores, -1)), v)
    x = x + heads.reshape(x.shape) @ w["o"].T
    hidden = norm(x) @ w["up"].T
    logs = log_softmax((x + xp.where(hidden > 0, hidden, 0) @ w["down"].T) @ w["head"].T, -1)
    return -logs.reshape(-1, logs.shape[-1])[xp.arange(math.prod(tokens.shape)), targets.ravel()].mean()
