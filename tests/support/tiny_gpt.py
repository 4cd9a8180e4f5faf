"""A GPT of 4,064 weights, written twice: with functions and `group`, and with Modules."""

import random
from contextlib import nullcontext

from gradwalk import autograd as ag
from gradwalk import nn

TOKENS, WIDTH, HEAD = 27, 16, 4
TEXT = [0, 5, 13, 13, 1, 14, 21, 5, 0]


def matrix(rng, rows, columns=WIDTH):
    return [[ag.Value(rng.gauss(0, 0.2)) for _ in range(columns)] for _ in range(rows)]


def linear(rows, x):
    return [ag.dot(row, x) for row in rows]


def norm(x):
    scale = (ag.dot(x, x) / len(x) + 1e-5) ** -0.5
    return [number * scale for number in x]


def plus(xs, ys):
    return [x + y for x, y in zip(xs, ys, strict=True)]


def attend(query, keys, values):
    mixed = []
    for start in range(0, WIDTH, HEAD):
        head = slice(start, start + HEAD)
        shares = ag.softmax([ag.dot(query[head], key[head]) / 2 for key in keys])
        mixed += [ag.dot(shares, xs) for xs in zip(*(v[head] for v in values), strict=True)]
    return mixed


def loss_of(outputs):
    return ag.mean(map(nn.cross_entropy, outputs, TEXT[1:]))


def state_dict():
    rng, heights = random.Random(0), {"wte": TOKENS, "wpe": 8, "head": TOKENS, "up": 4 * WIDTH}
    heights |= dict.fromkeys(["wq", "wk", "wv", "wo"], WIDTH)
    state = {name: matrix(rng, rows) for name, rows in heights.items()}
    return state | {"down": matrix(rng, WIDTH, 4 * WIDTH)}


def with_functions(w, group=ag.group):
    keys, values, outputs = [], [], []
    for place, token in enumerate(TEXT[:-1]):
        with group("embedding"):
            x = norm(plus(w["wte"][token], w["wpe"][place]))
        with group("block"):
            with group("attention"):
                normed = norm(x)
                keys.append(linear(w["wk"], normed))
                values.append(linear(w["wv"], normed))
                change = linear(w["wo"], attend(linear(w["wq"], normed), keys, values))
            x = plus(x, change)
            with group("mlp"):
                change = linear(w["down"], [z.relu() for z in linear(w["up"], norm(x))])
            x = plus(x, change)
        with group("logits"):
            outputs.append(linear(w["head"], x))
    return loss_of(outputs)


def without_groups(w):
    return with_functions(w, nullcontext)


class Norm(nn.Module):
    def forward(self, x):
        return norm(x)


class Attention(nn.Module):
    def __init__(self, rng):
        self.wq, self.wk, self.wv, self.wo = (matrix(rng, WIDTH) for _ in range(4))

    def forward(self, x, keys, values):
        keys.append(linear(self.wk, x))
        values.append(linear(self.wv, x))
        return linear(self.wo, attend(linear(self.wq, x), keys, values))


class Block(nn.Module):
    def __init__(self, rng):
        self.norm, self.attention = Norm(), Attention(rng)
        self.mlp = nn.MLP(WIDTH, [4 * WIDTH, WIDTH], init="xavier", seed=rng)

    def forward(self, x, cache):
        x = plus(x, self.attention(self.norm(x), *cache))
        return plus(x, self.mlp(self.norm(x)))


class GPT(nn.Module):
    def __init__(self, blocks=1):
        rng = random.Random(0)
        self.token, self.position = nn.Embedding(TOKENS, WIDTH, rng), nn.Embedding(8, WIDTH, rng)
        self.blocks = [Block(rng) for _ in range(blocks)]
        self.head = nn.Layer(WIDTH, TOKENS, activation=None, init="xavier", seed=rng)

    def forward(self, tokens):
        caches, outputs = [([], []) for _ in self.blocks], []
        for place, token in enumerate(tokens):
            x = plus(self.token(token), self.position(place))
            for block, cache in zip(self.blocks, caches, strict=True):
                x = block(x, cache)
            outputs.append(self.head(x))
        return outputs


def with_modules(model):
    return loss_of(model(TEXT[:-1]))
