"""A tiny GPT: the compiled `fit` against JAX, PyTorch and a plain Value class.

    pip install jax torch
    python benchmarks/gpt.py

Everything runs in float64 on one core (Linux), and is timed in CPU seconds. It takes 2 minutes.
"""

# ruff: noqa: E402

import os

os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # before any library starts its threads

import math
import re
import subprocess
import sys
import time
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
            heads += [
                dot(shares, column) for column in zip(*(v[head] for v in values), strict=True)
            ]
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
    return -logs.reshape(-1, logs.shape[-1])[
        xp.arange(math.prod(tokens.shape)), targets.ravel()
    ].mean()


def timed(job):
    """The CPU seconds that a job takes, and the mean loss that it returns."""
    start = time.process_time()
    loss = job()
    return time.process_time() - start, float(loss)


# Each of these prepares a job that trains on so many sequences.


def ours(work, sequences, backend="compiled"):
    class GPT(nn.Module):
        def __init__(self):
            self.w = {k: [list(map(ag.Value, row)) for row in m] for k, m in work.weights().items()}

        def forward(self, tokens):
            return logits(self.w, tokens, ag.dot, ag.softmax, ag.take)

    def loss(outputs, targets):
        return ag.mean(map(nn.cross_entropy, outputs, targets))

    model, data = GPT(), work.data(sequences)
    settings = loss, nn.Adam(model.parameters(), RATE), 1, work.batch
    options = {"shuffle": False, "progress": False, "backend": backend}
    return lambda: nn.fit(model, *data, *settings, **options).loss[0]


def with_jax(work, sequences):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def step(state, batch):
        w, m, v, t = state
        loss, g = jax.value_and_grad(on_arrays)(w, *batch, jnp, jax.nn.log_softmax)
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
        v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
        rate, boost = RATE / (1 - 0.9**t), 1 / (1 - 0.999**t)
        w = jax.tree.map(lambda w, m, v: w - rate * m / (jnp.sqrt(v * boost) + 1e-8), w, m, v)
        return (w, m, v, t + 1), loss

    zeros = jax.tree.map(np.zeros_like, work.weights())
    batches = [table.reshape(-1, work.batch, POSITIONS) for table in work.data(sequences)]
    args = jax.device_put(((work.weights(), zeros, zeros, 1.0), batches))
    train = jax.jit(lambda state, batches: jax.lax.scan(step, state, batches)[1].mean())
    compiled = train.lower(*args).compile()
    return lambda: float(compiled(*args))


def with_torch(work, sequences):
    import torch

    torch.set_num_threads(1)
    w = {name: torch.tensor(m, requires_grad=True) for name, m in work.weights().items()}
    adam = torch.optim.Adam(w.values(), RATE)

    def step(tokens, targets):
        adam.zero_grad()
        (loss := on_arrays(w, tokens, targets, torch, torch.log_softmax)).backward()
        adam.step()
        return loss.item()

    batches = [torch.tensor(table).split(work.batch) for table in work.data(sequences)]
    return lambda: np.mean(list(map(step, *batches)))


class Plain:
    """The least that a scalar engine can be: each node has its inputs, and a slope for each."""

    __slots__ = ("data", "grad", "inputs", "slopes")

    def __init__(self, data, inputs=(), slopes=()):
        self.data, self.grad, self.inputs, self.slopes = data, 0.0, inputs, slopes

    def __add__(self, other):
        if type(other) is Plain:
            return Plain(self.data + other.data, (self, other), (1.0, 1.0))
        return Plain(self.data + other, (self,), (1.0,))

    def __mul__(self, other):
        if type(other) is Plain:
            return Plain(self.data * other.data, (self, other), (other.data, self.data))
        return Plain(self.data * other, (self,), (other,))

    def __pow__(self, power):
        return Plain(self.data**power, (self,), (power * self.data ** (power - 1),))

    def __truediv__(self, other):
        return self * other**-1

    def exp(self):
        return Plain(out := math.exp(self.data), (self,), (out,))

    def log(self):
        return Plain(math.log(self.data), (self,), (1 / self.data,))

    def relu(self):
        return Plain(max(self.data, 0.0), (self,), (float(self.data > 0),))

    __radd__ = __add__

    def backward(self):
        order, seen = [], set()

        def visit(node):
            seen.add(node)
            for source in node.inputs:
                if source not in seen:
                    visit(source)
            order.append(node)

        visit(self)
        self.grad = 1.0
        for node in reversed(order):
            for source, slope in zip(node.inputs, node.slopes):  # noqa: B905
                source.grad += node.grad * slope


def with_plain(work, sequences):
    sys.setrecursionlimit(100_000)
    w = {name: [list(map(Plain, row)) for row in m.tolist()] for name, m in work.weights().items()}
    weights = [weight for rows in w.values() for row in rows for weight in row]

    def dot(xs, ys):
        return sum(x * y for x, y in zip(xs, ys, strict=True))

    def softmax(xs):
        top = max(x.data for x in xs)
        sizes = [(x + -top).exp() for x in xs]
        share = sum(sizes) ** -1
        return [size * share for size in sizes]

    def job():
        losses, m, v = [], 0, 0
        for i, (tokens, targets) in enumerate(zip(*work.data(sequences), strict=True), 1):
            pairs = zip(logits(w, tokens, dot, softmax, list.__getitem__), targets, strict=True)
            loss = sum(softmax(row)[target].log() for row, target in pairs) / -POSITIONS
            loss.backward()
            losses.append(loss.data)
            if i % work.batch == 0:
                t, g = i // work.batch, np.array([p.grad for p in weights]) / work.batch
                m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
                moves = RATE * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
                for weight, move in zip(weights, moves.tolist(), strict=True):
                    weight.data, weight.grad = weight.data - move, 0.0
        return np.mean(losses)

    return job


def race(work):
    """A row of the first table. The three slow peers get short runs, on which the losses agree."""
    peer = with_jax(work, SEQUENCES)
    ours(work, work.batch)()  # loads numba
    rounds = np.array([(timed(ours(work, SEQUENCES)), timed(peer)) for _ in range(5)])
    np.testing.assert_allclose(*rounds[0, :, 1], rtol=1e-6)
    times = list(rounds[:, :, 0].min(axis=0) / SEQUENCES)
    slow = (with_torch, 400 * work.batch), (lambda *job: ours(*job, "eager"), 40), (with_plain, 40)
    for prepare, sequences in slow:
        seconds, loss = timed(prepare(work, sequences))
        np.testing.assert_allclose(loss, ours(work, sequences)(), rtol=1e-9)
        times.append(seconds / sequences)
    cells = [f"{float(f'{t * 1e6:.3g}'):,g}" for t in times]
    print(f"| Batch {work.batch} | {' | '.join(cells)} | {times[1] / times[0]:.2f}× |", flush=True)


def alone(tokens, width):
    """A row of the second table. It needs a process of its own, in which nothing else is loaded."""
    work = Work(20, tokens, width)
    first, whole = (timed(ours(work, sequences))[0] for sequences in (work.batch, SEQUENCES))
    # `getrusage` would count the peak of the process that started this one.
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
    weights = sum(matrix.size for matrix in work.weights().values())
    print(f"| {tokens} | {width} | {weights:,} | {first:.2f} | {whole:.2f} | {peak:.0f} |")


def lookup(rows):
    """A row of the third table: the time that each further example adds to `predict`."""
    model = nn.Embedding(rows, 16, seed=0)

    def seconds(count):
        X = np.random.default_rng(0).integers(0, rows, count)
        return min(timed(lambda: nn.predict(model, X, "compiled")[0, 0])[0] for _ in range(3))

    print(f"| {rows:,} | {(seconds(1_100_000) - seconds(100_000)) * 1000:.0f} |")


def header(*cells):
    print(f"\n| {' | '.join(cells)} |\n{'|---' * len(cells)}|", flush=True)


def main():
    header("Tokens", "Width", "Weights", "First update, s", "Whole fit, s", "Peak, MB")
    ours(Work(20), 20)()  # fills numba's cache
    for size in ("27", "16"), ("270", "16"), ("27", "56"):
        subprocess.run([sys.executable, __file__, *size], check=True)
    header("Rows in the table", "ns per lookup")
    lookup(27)
    lookup(2700)
    peers = "JAX", "PyTorch", "Eager", "Plain class"
    header("µs per sequence", "Compiled", *peers, "Speed against JAX")
    race(Work(1))
    race(Work(20))


if __name__ == "__main__":
    alone(*map(int, sys.argv[1:])) if sys.argv[1:] else main()
