"""The text in the editor, as code that can be run again on other numbers."""

import ast
import itertools
import math
import random
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

from gradwalk import autograd as ag
from gradwalk.autograd.core import OPS, data_of
from gradwalk.autograd.engine import Constant, Value, topological_order
from gradwalk.autograd.show.language import _
from gradwalk.autograd.show.live import Numbers, Run

FILE = "<editor>"
_RESULT = "last line"  # a name that no code can use
_GIVEN = {name: thing for name, thing in vars(ag).items() if name in ag.__all__}
_GIVEN |= {"Constant": Constant, "ln": ag.log, "σ": ag.sigmoid, "abs": OPS["abs"]}
_NEVER_VARIABLES: dict[str, Any] = {"ag": ag, "math": math, "random": random, "pi": math.pi}
_AS_PYTHON = str.maketrans(
    {"^": "**", "²": "**2", "³": "**3", "×": "*", "·": "*", "÷": "/", "−": "-", "٫": ".", "،": ","}
    | {digit: str(int(digit)) for digit in "۰۱۲۳۴۵۶۷۸۹٠١٢٣٤٥٦٧٨٩"}
)
# What the variables of a formula start at: the first of these lists that is inside its domain.
_STARTS = [(0.5, 2, -0.3, 1.5, -1), (0.5, 0.3, 0.2), (3, 2, 1.5), (1.5, 2, 3), (20, 15), (-3, -2)]


class Script:
    """Python, or a formula: one statement, each of whose unknown names becomes a Value."""

    def __init__(self, text: str) -> None:
        self.variables: dict[str, float] = {}
        self._modules = dict(_NEVER_VARIABLES)
        if re.search(r"\b(np|numpy)\b", text):
            self._modules["np"] = import_module("numpy")
        tree = _formula(text)
        unknown = [x for x in _unknown_names(tree) if x not in self._modules] if tree else []
        tree = tree or ast.parse(text, FILE)
        self._line = tree.body[-1].lineno if tree.body else 1
        if tree.body and isinstance(last := tree.body[-1], ast.Expr):
            kept = ast.Assign([ast.Name(_RESULT, ast.Store())], last.value)
            tree.body[-1] = ast.copy_location(kept, last)
        self._code = compile(ast.fix_missing_locations(tree), FILE, "exec")
        for starts in _STARTS if unknown else ():
            self.variables = dict(zip(unknown, itertools.cycle(starts)))
            with suppress(ArithmeticError, ValueError), self.run({}) as run:
                run.root.backward()
                break

    @contextmanager
    def run(self, numbers: Numbers) -> Iterator[Run]:
        """Run the code, with `numbers` in place of those that it gives to some of its leaves."""
        random.seed(0)  # or every number would change at each move of a drag
        if "np" in self._modules:
            self._modules["np"].random.seed(0)
        space: dict[str, Any] = {"__name__": "__main__", **_GIVEN, **self._modules}
        with _watching(numbers, self._line) as made:
            space |= {name: Value(start) for name, start in self.variables.items()}
            exec(self._code, space)
        root = space.pop(_RESULT, None)
        space = {name: x for name, x in space.items() if name != "__builtins__"}
        if not isinstance(root, Value):
            values = [x for x in space.values() if isinstance(x, Value)]
            root = max(values, key=lambda node: getattr(node, "turn", -1), default=None)
        if root is None:
            raise ValueError(
                _("There is no Value to draw. Type a formula, or make one, as in x = Value(3).")
            )
        for node in topological_order(root):  # undo any update that came after this pass
            for source, data in zip(node.inputs, getattr(node, "read", ()), strict=False):
                source.data = data
        # A leaf whose data the code changed before that, as training does, cannot be dragged.
        kept = {key: x for key, (x, start) in made.items() if x.data == numbers.get(key, start)}
        starts = {key: made[key][1] for key in kept}
        yield Run(root, kept, starts, space, lambda node: getattr(node, "line", None))


def _formula(text: str) -> ast.Module | None:
    lines = [line for line in text.splitlines() if line.strip() and line.strip()[0] != "#"]
    if len(lines) != 1 or ";" in lines[0]:
        return None
    return ast.parse(text.replace(lines[0], lines[0].strip()).translate(_AS_PYTHON), FILE)


def _unknown_names(tree: ast.Module) -> list[str]:
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    called = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
    known = {x.id for x in names if isinstance(x.ctx, ast.Store) or x in called}
    in_order = (name.id for name in sorted(names, key=lambda name: name.col_offset))
    return [x for x in dict.fromkeys(in_order) if x not in known]


@contextmanager
def _watching(numbers: Numbers, last_line: int) -> Iterator[dict[str, tuple[Value, float]]]:
    """Give each new node its `line`, its `turn` and the data that it `read`. List each new leaf.

    A leaf comes with its own number. Its key is its line, and how many leaves that line has made.
    """
    fill, start, turns, counts = Value._fill, Value.__init__, itertools.count(), Counter[int]()
    made: dict[str, tuple[Value, float]] = {}

    def noted_fill(node: Any, *args: Any, **named: Any) -> Value:
        frame: Any = sys._getframe()
        while frame and frame.f_code.co_filename != FILE:
            frame = frame.f_back
        node.line, node.turn = frame.f_lineno if frame else last_line, next(turns)
        fill(node, *args, **named)
        node.read = data_of(node.inputs)
        return node  # type: ignore[no-any-return]

    def noted_start(leaf: Any, *args: Any, **named: Any) -> None:
        start(leaf, *args, **named)
        if not leaf.is_constant:
            counts[leaf.line] += 1
            key = f"{leaf.line}.{counts[leaf.line]}"
            made[key], leaf.data = (leaf, leaf.data), numbers.get(key, leaf.data)

    kind: Any = Value
    kind._fill, kind.__init__ = noted_fill, noted_start
    try:
        yield made
    finally:
        kind._fill, kind.__init__ = fill, start
