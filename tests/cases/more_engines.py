"""A second set of model-written engines, made once the checker was finished, in other styles."""

# ruff: noqa: E501  (one case to a line)

from cases.engines import ORDER, SEED, edit, overwrites, rule, with_pass

FUNCTIONS = """
import math

class Function:
    @classmethod
    def apply(cls, *operands):
        operands = [x if isinstance(x, Value) else Value(x) for x in operands]
        out = Value(cls.forward(*[x.data for x in operands]))
        out.fn, out.operands = cls, operands
        return out

class Add(Function):
    def forward(a, b): return a + b
    def back(g, a, b): return g, g

class Mul(Function):
    def forward(a, b): return a * b
    def back(g, a, b): return g * b, g * a

class Inverse(Function):
    def forward(a): return 1 / a
    def back(g, a): return (-g / a ** 2,)

class Sigmoid(Function):
    def forward(a): return 1 / (1 + math.exp(-a))
    def back(g, a): return (g * Sigmoid.forward(a) * (1 - Sigmoid.forward(a)),)

class Log(Function):
    def forward(a): return math.log(a)
    def back(g, a): return (g / a,)

class Value:
    def __init__(self, data):
        self.data, self.grad, self.fn, self.operands = float(data), None, None, []
    def __add__(self, other): return Add.apply(self, other)
    def __radd__(self, other): return Add.apply(other, self)
    def __mul__(self, other): return Mul.apply(self, other)
    def __rmul__(self, other): return Mul.apply(other, self)
    def __neg__(self): return Mul.apply(self, -1)
    def __sub__(self, other): return Add.apply(self, Mul.apply(other, -1))
    def __truediv__(self, other): return Mul.apply(self, Inverse.apply(other))
    def __rtruediv__(self, other): return Mul.apply(other, Inverse.apply(self))
    def sigmoid(self): return Sigmoid.apply(self)
    def log(self): return Log.apply(self)

    def backward(self):
        order = []
        def visit(node):
            if node not in order:
                for x in node.operands:
                    visit(x)
                order.append(node)
        visit(self)
        grads = {self: 1.0}
        for node in reversed(order):
            g = grads.get(node, 0.0)
            if not node.fn:
                node.grad = (node.grad or 0.0) + g
                continue
            for x, share in zip(node.operands, node.fn.back(g, *[x.data for x in node.operands])):
                grads[x] = grads.get(x, 0.0) + share
"""

BRANCHES = """
import heapq, itertools, math
from dataclasses import dataclass, field

clock = itertools.count()

@dataclass(eq=False)
class Value:
    data: float
    op: object = None
    left: object = None
    right: object = None
    grad: float = 0.0
    born: int = field(default_factory=lambda: next(clock))

    def __add__(self, other): return Value(self.data + other.data, "+", self, other)
    def __sub__(self, other): return Value(self.data - other.data, "-", self, other)
    def __mul__(self, other): return Value(self.data * other.data, "*", self, other)
    def __pow__(self, other): return Value(self.data ** other.data, "^", self, other)
    def __abs__(self): return Value(abs(self.data), "abs", self)
    def sqrt(self): return Value(math.sqrt(self.data), "sqrt", self)

    def step(self):
        a, b, g = self.left, self.right, self.grad
        if self.op == "+":
            a.grad += g; b.grad += g
        elif self.op == "-":
            a.grad += g; b.grad -= g
        elif self.op == "*":
            a.grad += g * b.data; b.grad += g * a.data
        elif self.op == "^":
            a.grad += g * b.data * a.data ** (b.data - 1); b.grad += g * self.data * math.log(a.data)
        elif self.op == "abs":
            a.grad += g * math.copysign(1, a.data)
        elif self.op == "sqrt":
            a.grad += g / (2 * self.data)

    def backward(self):
        self.grad = 1.0
        heap, seen = [(-self.born, self.born, self)], {self}
        while heap:
            node = heapq.heappop(heap)[2]
            node.step()
            for x in (node.left, node.right):
                if x is not None and x not in seen:
                    seen.add(x)
                    heapq.heappush(heap, (-x.born, x.born, x))
"""

LINKS = """
import numpy as np

def node(x):
    return x if isinstance(x, Value) else Value(x)

class Value:
    def __init__(self, data, *links):
        self.data, self.grad, self.links = np.float32(data), np.float32(0), links
    def __add__(self, other):
        other = node(other)
        return Value(self.data + other.data, (self, lambda g: g), (other, lambda g: g))
    def __mul__(self, other):
        other = node(other)
        return Value(self.data * other.data, (self, lambda g: g * other.data), (other, lambda g: g * self.data))
    def __pow__(self, n):
        if isinstance(n, Value):
            raise TypeError("numbers only")
        return Value(self.data ** n, (self, lambda g: g * n * self.data ** (n - 1)))
    def exp(self):
        return Value(np.exp(self.data), (self, lambda g: g * np.exp(self.data)))
    def relu(self):
        return self if self.data > 0 else Value(0)
    def __neg__(self): return self * -1
    def __sub__(self, other): return self + -node(other)
    def __rsub__(self, other): return node(other) - self
    def __truediv__(self, other): return self * node(other) ** -1
    def tanh(self):
        e = (self * 2).exp()
        return (e - 1) / (e + 1)

    def backward(self, g=1.0):
        self.grad += g
        for x, rule in self.links:
            x.backward(rule(g))
"""

FORWARD_MODE = """
class Value:
    def __init__(self, data, slopes=None):
        self.data, self.grad, self.slopes = data, 0.0, slopes or {self: 1.0}
    def mix(self, other, data, p, q):
        leaves = {*self.slopes, *other.slopes}
        return Value(data, {x: p * self.slopes.get(x, 0) + q * other.slopes.get(x, 0) for x in leaves})
    def __add__(self, other): return self.mix(other, self.data + other.data, 1, 1)
    def __mul__(self, other): return self.mix(other, self.data * other.data, other.data, self.data)
    def backward(self):
        for x, slope in self.slopes.items():
            x.grad = slope
"""
LASTING_TAPE = edit(
    with_pass(
        BRANCHES, "for x in TAPE: x.grad = 0.0\nself.grad = 1.0\nfor x in TAPE[::-1]: x.step()"
    ),
    *(
        "clock =",
        "TAPE = []\nclock =",
        "    def step(",
        "    def __post_init__(self): TAPE.append(self)\n    def step(",
    ),
)

# fmt: off
RIGHT = {
    "function classes": FUNCTIONS,
    "one step() with branches": BRANCHES,
    "float32 links": LINKS,
    "forward mode": FORWARD_MODE,
    "a tape that is never cleared": LASTING_TAPE,
    "fractions": edit(FUNCTIONS, "class Function:", "from fractions import Fraction\nclass Function:", "float(data)", "Fraction(data)"),
    "a guard in log": edit(FUNCTIONS, "math.log(a)", "math.log(a + 1e-12)"),
    "comparisons": edit(BRANCHES, "    def step(", "    def __lt__(self, o): return self.data < o.data\n    def __float__(self): return self.data\n    def step("),
    "one pass only": edit(FUNCTIONS, "+ share\n", "+ share\n            node.operands = None\n"),
    "arrays of one": edit(LINKS, "np.float32(data), np.float32(0)", "np.array(data, float).reshape(1), np.zeros(1)"),
}

FAULTY = {
    "Mul's rule": (edit(FUNCTIONS, "g * b, g * a", "g * b, g * b"), rule("mul")),
    "Add forgets": (edit(FUNCTIONS, "return g, g", "return 1, 1"), rule("add", "forgets")),
    "Mul forgets": (edit(FUNCTIONS, "g * b, g * a", "b, a"), rule("mul", "forgets")),
    "Inverse's sign": (edit(FUNCTIONS, "-g / a", "g / a"), rule("div", "sign")),
    "sigmoid of the input": (edit(FUNCTIONS, "Sigmoid.forward(a) * (1 - Sigmoid.forward(a))", "a * (1 - a)"), rule("sigmoid")),
    "sigmoid mirrored": (edit(FUNCTIONS, "exp(-a)", "exp(a)"), ("wrong-value", "sigmoid", "wrong value")),
    "log right at 1": (edit(FUNCTIONS, "(g / a,)", "(g * a,)"), rule("log")),
    "no comma": (edit(FUNCTIONS, "(g / a,)", "(g / a)"), ("crash", "log", "zip(")),
    "= in the dict": (edit(FUNCTIONS, "grads.get(x, 0.0) + share", "share"), overwrites(None)),
    "dict seeded with 0": (edit(FUNCTIONS, "{self: 1.0}", "{self: 0.0}"), SEED),
    "dict walked forward": (edit(FUNCTIONS, "reversed(order)", "order"), ORDER),
    "list never consulted": (edit(FUNCTIONS, "if node not in order", "if True"), ORDER),
    "division swapped": (edit(FUNCTIONS, "Mul.apply(other, Inverse.apply(self))", "self / other"), ("wrong-value", "div", "swapped")),
    "= in one branch": (edit(BRANCHES, "b.grad -= g", "b.grad = -g"), overwrites("sub")),
    "=+ in sqrt": (edit(BRANCHES, "+= g / (2", "=+ g / (2"), overwrites("sqrt")),
    "= in two branches": (edit(BRANCHES, "+= g / (2", "= g / (2", "+= g * math.copy", "= g * math.copy"), overwrites("sqrt"), overwrites("abs")),
    "both at once": (edit(BRANCHES, "a.grad += g * b.data; b.grad += g * a.data", "a.grad, b.grad = a.grad + g * b.data, b.grad + g * a.data"), ("overwrites", "mul", "same node")),
    "abs for positives": (edit(BRANCHES, " * math.copysign(1, a.data)", ""), rule("abs")),
    "exponent without log": (edit(BRANCHES, " * math.log(a.data)", ""), rule("pow", "respect to y")),
    "a branch misspelt": (edit(BRANCHES, '== "sqrt"', '== "sqr"'), rule("sqrt", "nothing back")),
    "oldest first": (edit(BRANCHES, "(-x.born,", "(x.born,"), ORDER),
    "heap without seen": (edit(BRANCHES, "seen.add(x)", "pass"), ORDER),
    "left operands only": (edit(BRANCHES, "(node.left, node.right)", "(node.left,)"), ("wrong-order", None, "right operand")),
    "seed compared": (edit(BRANCHES, "self.grad = 1.0", "self.grad == 1.0"), SEED),
    "node never popped": (edit(BRANCHES, "heapq.heappop(heap)", "heap[0]"), ("crash", None, "loop for ever")),
    "passes on its total": (edit(LINKS, "rule(g))", "rule(self.grad))"), ORDER),
    "= in the recursion": (edit(LINKS, "self.grad += g", "self.grad = g"), overwrites(None)),
    "recursion forgets": (edit(LINKS, "rule(g))", "rule(1.0))"), rule(None, "forgets")),
    "exp under tanh": (edit(LINKS, "g * np.exp(self.data)", "g * self.data"), rule("exp")),
    "tanh without its 2": (edit(LINKS, "(self * 2)", "self"), ("wrong-value", "tanh", "wrong value")),
    "power off by 1%": (edit(LINKS, "g * n *", "g * n * 1.01 *"), rule("pow", "1.01 times")),
    "relu cuts the graph": (edit(LINKS, "return self if", "return Value(self.data) if"), rule("relu", "nothing back")),
    "exp gives a number": (edit(LINKS, "Value(np.exp(self.data), (self, lambda g: g * np.exp(self.data)))", "np.exp(self.data)"), ("crash", "exp", "plain")),
    "rsub and pow": (edit(LINKS, "node(other) - self", "self - other", "(n - 1)", "n"), ("wrong-value", "sub", "swapped"), rule("pow")),
    "no seed and sub's sign": (edit(BRANCHES, "self.grad = 1.0", "pass", "-= g", "+= g"), SEED, rule("sub", "sign")),
    "no order and add's =": (edit(BRANCHES, "seen.add(x)", "pass", "a.grad += g; b.grad += g", "a.grad = g; b.grad = g"), ORDER, overwrites("add")),
}
# fmt: on
