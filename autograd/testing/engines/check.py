"""`check_engine`: the experiments in their order."""

from collections.abc import Callable
from typing import Any

from gradwalk.autograd.core import EAGER, using
from gradwalk.autograd.testing.engines import order, rules
from gradwalk.autograd.testing.engines.blame import bugs
from gradwalk.autograd.testing.engines.examples import Example
from gradwalk.autograd.testing.engines.forms import FORMS
from gradwalk.autograd.testing.engines.remarks import remarks
from gradwalk.autograd.testing.engines.report import EngineReport
from gradwalk.autograd.testing.engines.rules import Fault, Survey
from gradwalk.autograd.testing.engines.runner import Halted, Run, Runner, grad_of, is_node
from gradwalk.autograd.testing.engines.wording import finding

_NEEDS = "An engine is a class such that `x = cls(2.0)` has x.data, x.grad and x.backward()."


class NotAnEngine(TypeError):
    """What was given cannot be checked at all."""


def check_engine(cls: Callable[[float], Any]) -> EngineReport:
    """Test an autograd engine of your own, and name the cause of each bug in it.

    `cls(number)` makes a node with `.data`, `.grad` and `.backward()`. It may have any of the usual
    operators and methods. Those that it lacks are listed in `.missing`, and do not fail.

    >>> from gradwalk.autograd import Value
    >>> check_engine(Value).verdict
    'pass'
    >>> class Careless(Value):
    ...     def __rsub__(self, other):
    ...         return self - other
    >>> [(found.kind, found.op) for found in check_engine(Careless).findings]
    [('wrong-value', 'sub')]
    """
    if not callable(cls):
        raise NotAnEngine(f"Pass the class itself, not a {type(cls).__name__} object. {_NEEDS}")
    survey = Survey(Runner(cls))
    with using(EAGER):
        try:
            gap = _experiment(survey)
            notes = (gap,) if gap else () if survey.faults else tuple(remarks(survey))
        except Halted as halt:
            has_worked = any(f.op != getattr(survey.trying, "op", "") for f in survey.runs)
            survey.fail(
                "crash", halt.run, survey.trying if has_worked or not halt.run.data else None
            )
            notes = (gap := "The check stopped at the crash.",)
        findings = tuple(finding(faults, survey) for faults in bugs(survey))
    checked = tuple(dict.fromkeys(form.op for form in survey.runs))
    return EngineReport(survey.runner.name, findings, _missing(survey), notes, checked, not gap)


def assert_engine(cls: Callable[[float], Any]) -> None:
    """`check_engine` for a test: raise an AssertionError with the report unless it passes."""
    __tracebackhide__ = True  # pytest ends the traceback in the caller
    if not (report := check_engine(cls)):
        raise AssertionError(str(report))


def _experiment(survey: Survey) -> str:
    """Run every experiment that can tell us something. Return what was left untested, and why."""
    first_grad = _meet(survey)
    if survey.faults:
        return "Nothing else can be tested until a node can be made."
    rules.find_forms(survey)
    if not survey.runs:
        return "It has no operation to test yet. Start with `__add__` and `__mul__`."
    if not survey.runner.has_backward:
        return "It has no backward() yet, so only its values were tested."
    if not rules.check_seed(survey, first_grad):
        return "The rules can be tested once the pass starts rightly."
    rules.check_attachment(survey)
    if not order.check_steadiness(survey):
        return "The rules can be tested once the same graph always gives the same grads."
    rules.check_slopes(survey)
    if not order.check_twins(survey):
        return "Reused nodes can be tested once nodes are told apart."
    rules.check_reach(survey)
    rules.check_chaining(survey)
    rules.check_sharing(survey)
    survey.trying = None
    if not (join := order.joining_form(survey)):
        return "The order of the pass can be tested in full once `x + y` or `x * y` is right."
    order.check_order(survey, join)
    return ""


def _meet(survey: Survey) -> float:
    """Make one leaf, see what it has, and return the grad that it starts with."""
    runner, found = survey.runner, []

    def look() -> None:
        if is_node(leaf := runner.cls(2.0)):
            found.append((hasattr(leaf, "backward"), grad_of(leaf)))

    failure = runner.watch().run(look)
    if failure and failure.place:
        leaf_alone = Example({"x": 2.0})
        survey.fail("crash", Run(leaf_alone, leaf_alone.lines(runner.name), failure=failure))
        return 0.0
    if not found:
        raise NotAnEngine(f"{runner.name}(2.0) {failure or 'has no .data.'} {_NEEDS}")
    if (run := runner.run(Example({"x": -0.12345}))).wrong_data():
        survey.faults.append(Fault("stores", run))
    runner.has_backward, first_grad = found[0]  # only now, so that the run above had no pass
    return first_grad


def _missing(survey: Survey) -> tuple[str, ...]:
    """One example of each operation and order of operands that the engine lacks."""
    has = {form.op for form in survey.runs}
    missing: dict[object, str] = {}
    for form in sorted(survey.lacks, key=FORMS.index):
        if form.is_expected and (form.op not in has or form.method.startswith("__")):
            missing.setdefault((form.method, form.has_number), str(form))
    lacks_backward = bool(survey.lacks) and not survey.runner.has_backward
    return ("x.backward()",) * lacks_backward + tuple(missing.values())
