"""Experiments on each operation. Each adds one thing to the last, so a failure has one cause."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from gradwalk.autograd.engine import Value
from gradwalk.autograd.testing.engines.examples import Example, Step, alone, followed
from gradwalk.autograd.testing.engines.forms import FORMS, Form
from gradwalk.autograd.testing.engines.runner import Halted, NoNode, Run, Runner, close, is_node

# fmt: off
Cause = Literal[  # wording.py says what each means
    "crash",
    "value", "swapped", "mutates", "stores",
    "no-seed", "late-seed", "wrong-seed", "dirty",
    "slope", "forgets", "incoming", "unreached", "shuffled", "misplaced",
    "overwrites", "shares", "twice",
    "order", "twins", "deep",
]
# fmt: on
_REFUSALS = (TypeError, AttributeError, AssertionError, ValueError, NoNode)


@dataclass(frozen=True)
class Fault:
    """A failed experiment. One bug can cause many."""

    cause: Cause
    run: Run
    form: Form | None = None  # None if the fault is in the pass as a whole
    slot: int = 0  # the operand that shows it

    @property
    def is_forward(self) -> bool:
        return not self.run.data or self.cause in ("value", "swapped", "mutates", "stores")


class Survey:
    """What is known so far: the forms that an engine has and lacks, and its faults."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.runs: dict[Form, list[Run]] = {}  # each form that it has, alone at each point
        self.bases: dict[Form, list[Form]] = {}  # the forms that each is built on
        self.lacks: list[Form] = []
        self.faults: list[Fault] = []
        self.trying: Form | None = None  # the form to blame if the engine never returns

    def sound(self) -> list[Form]:
        """The forms that no fault so far touches, with those that do their own work first."""
        faulty = {fault.form.method for fault in self.faults if fault.form}
        forms = (f for f in self.runs if faulty.isdisjoint(x.method for x in (f, *self.bases[f])))
        return sorted(forms, key=self.is_composite)

    def is_composite(self, form: Form) -> bool:
        return any(base.op != form.op for base in self.bases[form])

    def takes_part(self, form: Form, slot: int) -> bool:
        """Whether the backward pass has to go through this form, to an operand in that place."""
        return form.arity > slot and not self.runs[form][0].returns_operand

    def fail(self, cause: Cause, run: Run, form: Form | None = None, slot: int = 0) -> None:
        cause = "crash" if run.failure else "value" if run.wrong_data() else cause
        self.faults.append(Fault(cause, run, form, slot))


def find_forms(survey: Survey) -> None:
    """Try each form alone, to see whether the engine has it and computes it rightly."""
    last_right = None
    try:
        for form in FORMS:
            survey.trying = form
            runs = [survey.runner.run(alone(form, form.points[0]))]
            if _is_absent(runs[0]):
                survey.lacks.append(form)
                continue
            if runs[0].failure and last_right and survey.runner.run(last_right).failure:
                raise Halted(runs[0])  # its crash has spoiled something that lasts, such as a tape
            last_right = last_right if runs[0].failure else runs[0].example
            runs += [survey.runner.run(alone(form, point)) for point in form.points[1:]]
            if not (form.is_one_of_many and any(run.wrong_data() for run in runs)):
                survey.runs[form] = runs
        survey.trying = None
    finally:  # even after a halt, the forms so far have something to tell
        for form, runs in list(survey.runs.items()):
            if _is_refused(form, survey):
                survey.lacks.append(form)
                del survey.runs[form]
            else:
                _check_values(survey, form, runs)
        for form in survey.runs:
            survey.bases[form] = [base for base in survey.runs if _is_built_on(form, base, survey)]


def _is_absent(run: Run) -> bool:
    if run.data or not run.failure:
        return False
    error = run.failure.error
    if isinstance(error, AttributeError) and error.name == run.example.steps[0].form.method:
        return is_node(error.obj)  # which may have a __getattr__ of its own
    return not run.failure.place or isinstance(error, NotImplementedError)


def _is_refused(form: Form, survey: Survey) -> bool:
    """Whether the method is there, but is not meant for this kind of operand."""

    def refuses(run: Run) -> bool:
        if run.data:  # `float ** node` goes through __rpow__, and leaves a node as the data
            return form.op == "pow" and form.arity == 2 and math.isnan(run.data["out"])
        return run.failure is not None and isinstance(run.failure.error, _REFUSALS)

    if not (form.has_number or form.op == "pow") or not all(map(refuses, survey.runs[form])):
        return False
    working = [f for f, runs in survey.runs.items() if f is not form and runs[0].data]
    if form.is_reflected:  # it has no other use, unless the engine takes no numbers there at all
        return not any(f.op == form.op and f.has_number for f in working)
    takes_numbers = any(f.has_number for f in working)
    return any(f.op == form.op for f in working) or (form.has_number and not takes_numbers)


def _is_built_on(form: Form, base: Form, survey: Survey) -> bool:
    """Whether `form` calls what `base` does and more, as `x + -y` does with `x + y`."""
    mine, theirs = survey.runs[form][0].forward_calls, survey.runs[base][0].forward_calls
    if form.method == base.method or theirs < mine:
        return form.method != base.method
    if form.op not in ("neg", "sub", "div") or base.op not in ("add", "mul", "pow"):
        return False
    # `__mul__` may only hand over to a function mul(a, b), which `__neg__` then calls directly.
    inner = {code for code in theirs if code.co_name != base.method}
    peer = next((f for f in survey.runs if f.op in ("add", "mul") and f.op != base.op), base)
    plain = (runs[0].forward_calls for f, runs in survey.runs.items() if f.op == peer.op)
    return inner <= mine and bool(inner.difference(*plain))


def _check_values(survey: Survey, form: Form, runs: list[Run]) -> None:
    if wrong := [run for run in runs if run.wrong_data()]:
        is_mutated = wrong[0].wrong_data() != "out"
        cause: Cause = "mutates" if is_mutated else "swapped" if _swaps(form, runs) else "value"
        survey.faults.append(Fault(cause, wrong[0], form))
    elif crashed := [run for run in runs if not run.data]:
        survey.fail("crash", crashed[0], form)


def _swaps(form: Form, runs: list[Run]) -> bool:
    matches = []
    for run in runs:
        if form.swapped and run.data:
            with suppress(ArithmeticError, ValueError):
                swapped = form.swapped(*map(Value, run.example.leaves.values()))
                matches.append(close(run.data["out"], swapped.data))
    return bool(matches) and all(matches)


def check_seed(survey: Survey, first_grad: float) -> bool:
    """See whether the pass starts from a grad of 1. Return whether it can be tested further."""
    runner, forms = survey.runner, survey.sound()
    firsts = [survey.runs[form][0] for form in forms]
    runner.seeds_by_hand = True
    for run in firsts:
        if not run.is_right and all(runner.run(run.example).is_right for _ in range(3)):
            ends_at_one = any(first.grads.get("out") == 1 for first in firsts)
            if ends_at_one and any(first.grads.get("x") for first in firsts):
                break  # it does seed, and is right only by chance
            survey.faults.append(Fault("late-seed" if ends_at_one else "no-seed", run))
            for form in forms:
                survey.runs[form] = [runner.run(run.example) for run in survey.runs[form]]
            return True
    runner.seeds_by_hand = False
    wrong = [run for run in firsts if run.grads and not run.is_right]
    if first_grad != 0 and len(wrong) > len(firsts) / 2:  # a few may come right by chance
        survey.fail("dirty", wrong[0])
        return False
    if any(all(run.is_right for run in survey.runs[form]) for form in forms):
        return True
    for run in wrong:
        seed, true = run.grads["out"], run.example.true
        if seed != 1 and all(close(run.grads[x], seed * true[x].grad) for x in run.example.leaves):
            if seed:
                survey.fail("wrong-seed", run)
            else:  # a root's grad need not be kept, but that of a root that is a leaf has to be
                is_seeded = runner.run(Example({"x": 2.0})).grads.get("x") == 1
                survey.fail("unreached" if is_seeded else "no-seed", run)
            return False
    return True


def check_attachment(survey: Survey) -> None:
    """A rule that is stored on an operand works, until it takes the place of another rule."""
    forms = survey.sound()
    join = next((form for form in forms if form.arity == 2), None)
    for form in forms:
        if join and survey.runs[form][0].rebinds_operand:
            examples = [followed(form, form.points[0], join, side, other="x") for side in (0, 1)]
            examples += [followed(join, point, form, 0) for point in join.points]
            runs = map(survey.runner.run, filter(Example.is_telling, examples))
            if wrong := next((run for run in runs if not run.is_right), None):
                survey.fail("misplaced", wrong, form)


def check_slopes(survey: Survey) -> None:
    """`out = f(x, y)`. The incoming gradient is 1, so each leaf's grad is just a slope."""
    for form in survey.sound():
        if wrong := [run for run in survey.runs[form] if not run.is_right]:
            survey.fail("slope", wrong[0], form)


def check_reach(survey: Survey) -> None:
    """`out = f(h, w)`, where h is no leaf. The pass has to go on through h, once."""
    inners = survey.sound()
    for form in inners:
        survey.trying = form
        for slot in range(form.arity):
            examples = (followed(f, point, form, slot) for f in inners for point in f.points)
            if example := next(filter(Example.is_telling, examples), None):
                run = survey.runner.run(example)
                if run.failure or run.grads["x"] == 0:
                    survey.fail("unreached", run, form, slot)
                    break
                # An inner rule that forgets the incoming gradient may also double it, if it is ½.
                is_doubled = close(run.grads["x"], 2 * example.true["x"].grad)
                if is_doubled and not close(example.true["h"].grad, 0.5):
                    survey.fail("order", run, form, slot)
                    break


def check_chaining(survey: Survey) -> None:
    """`out = f(x, y) * w`. The incoming gradient is not 1, and the rule has to multiply by it."""
    forms = survey.sound()
    outers = sorted(forms, key=lambda f: (survey.is_composite(f), f.op == "add", f.op != "mul"))
    for form in forms:
        survey.trying = form
        for point, by_itself in zip(form.points[:3], survey.runs[form], strict=False):
            examples = (followed(form, point, f, f.arity - 1) for f in outers)
            if not (example := next(filter(Example.is_telling, examples), None)):
                continue
            if not (run := survey.runner.run(example)).is_right:
                leaf = run.wrong_grad() or "x"
                if leaf != "w":
                    forgets = run.grads and close(run.grads[leaf], by_itself.grads[leaf])
                    survey.fail("forgets" if forgets else "incoming", run, form)
                    break


def check_sharing(survey: Survey) -> None:
    """`out = f(x, y) + x`, and `f(x, x)`. A leaf that is used twice has to add up two shares."""
    sound = survey.sound()
    joins = [f for f in sound if f.arity == 2 and f.op in ("add", "mul", "sub")]
    # The join must not be what loses a share, so take one that can join itself, if there is one.
    join = min(joins, key=lambda f: any(_lost_shares(survey, f, f, True)), default=None)
    hopeless = {
        f.form for f in survey.faults if f.is_forward or f.cause in ("crash", "unreached", "order")
    }
    for form in (form for form in survey.runs if form not in hopeless):
        survey.trying = form
        if join and (fault := next(_lost_shares(survey, form, join, form in sound), None)):
            survey.faults.append(fault)
        elif form.arity == 2 and form in sound:
            run = survey.runner.run(Example({"x": 3.0}, Step("out", form, "xx")))
            if not run.is_right:
                survey.fail("twice", run, form, slot=1)


def _lost_shares(survey: Survey, form: Form, join: Form, is_sound: bool) -> Iterator[Fault]:
    for point, by_itself in zip(form.points[:2], survey.runs[form], strict=False):
        for slot, leaf in enumerate(by_itself.example.leaves):
            for side in (0, 1):
                run = survey.runner.run(followed(form, point, join, side, other=leaf))
                if run.is_right or not (run.grads or is_sound):
                    continue
                if run.failure:
                    yield Fault("crash", run, form, slot)
                    continue
                true, slope = run.example.true, by_itself.grads[leaf]
                share = slope * true["h"].grad
                rest = true[leaf].grad - by_itself.example.true[leaf].grad * true["h"].grad
                lone_shares = (share, slope, rest) if is_sound else (share,)
                if any(close(run.grads[leaf], lone) for lone in lone_shares):
                    yield Fault("overwrites", run, form, slot)
                elif is_sound:
                    yield Fault("shares", run, form, slot)
