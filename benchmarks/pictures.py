"""How large the text of a picture is on a slide, and what a player costs to build and to store."""

import re
import sys
import time
import timeit
from pathlib import Path

from gradwalk import autograd as ag
from gradwalk import nn

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
import tiny_gpt

X, y = nn.datasets.xor()


def xor_net():
    return nn.MLP(2, [3, 1], activation="sigmoid", output="sigmoid", seed=1)


def mean_loss(model, X, y):
    return ag.mean(nn.mse(model(x), t) for x, t in zip(X, y, strict=True))


def row(name, loss, **options):
    loss.backward()
    svg = ag.draw(loss, **options).pipe(format="svg", encoding="utf-8")
    width, height = map(float, re.search(r'viewBox="\S+ \S+ (\S+) (\S+)"', svg).groups())
    pixels = min(map(float, re.findall(r'font-size="(.+?)"', svg))) * min(
        1280 / width, 720 / height
    )
    times = []
    for _ in range(5):
        start = time.perf_counter()
        html = ag.explain(loss, **options)._repr_html_()
        times.append(time.perf_counter() - start)
    print(f"| {name} | {pixels:.1f} px | {len(html.encode()) / 1000:.0f} KB | {min(times):.2f} s |")


class Net(nn.Module):
    def __init__(self):
        self.layers = [nn.Layer(2, 16, seed=1), nn.Layer(16, 16, seed=2), nn.Layer(16, 1, seed=3)]

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x


def seconds(job, repeats=5):
    return min(timeit.repeat(job, number=1, repeat=repeats, timer=time.process_time))


def costs_of_folding():
    state, model, net = tiny_gpt.state_dict(), tiny_gpt.GPT(), Net()
    loss = tiny_gpt.with_modules(model)
    why = seconds(lambda: str(ag.explain(loss).why("attention.wq[3,1]")))
    print(f"`explain` and `why` for one weight of the GPT: {why:.2f} s")
    grouped = seconds(lambda: tiny_gpt.with_functions(state).backward())
    plain = seconds(lambda: tiny_gpt.without_groups(state).backward())
    print(f"A pass through the GPT with groups: {grouped / plain:.2f}× the time without")
    called = seconds(lambda: net([0.5, -1]).backward(), 2000)
    bypassed = seconds(lambda: net.forward([0.5, -1]).backward(), 2000)
    print(f"A pass through a 2-16-16-1 Module: {called / bypassed:.2f}× that of its bare forward")


if __name__ == "__main__":
    print("| Graph | Smallest text at 1280×720 | Player in a notebook | Time to build it |")
    print("|---|---|---|---|")
    row("XOR, one example", nn.mse(xor_net()([0, 1]), 1))
    row("XOR, with products", nn.mse(xor_net()([0, 1]), 1), products=True)
    row("XOR, a batch of four", mean_loss(xor_net(), X, y))
    row("2-16-16-1, one example", nn.mse(nn.MLP(2, [16, 16, 1], seed=1)([0.5, -1]), 1))
    row("2-16-16-1, 100 examples", mean_loss(nn.MLP(2, [16, 16, 1], seed=1), *nn.datasets.moons()))
    row("Ten layers of 8", nn.mse(nn.MLP(2, [8] * 9 + [1], activation="tanh", seed=1)([1, 0]), 1))
    row("A tiny GPT, with groups", tiny_gpt.with_functions(tiny_gpt.state_dict()))
    row("A tiny GPT, with Modules", tiny_gpt.with_modules(tiny_gpt.GPT()))
    print()
    costs_of_folding()
