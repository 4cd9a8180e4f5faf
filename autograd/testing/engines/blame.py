"""Sort failed experiments into bugs. A bug is a list of faults, and its first is shown."""

from collections import defaultdict
from collections.abc import Iterator

from gradwalk.autograd.testing.engines.rules import Fault, Survey
from gradwalk.autograd.testing.engines.watch import Failure
from gradwalk.autograd.testing.engines.wording import adds_to_none, slope_pattern

_SHARING = ("overwrites", "shares", "twice")


def bugs(survey: Survey) -> Iterator[list[Fault]]:
    """The bugs, in the order in which they were met."""
    distinct: dict[object, Fault] = {}
    for fault in survey.faults:
        if not any(_explains(other, fault, survey) for other in survey.faults):
            op = fault.form and fault.form.op
            aspect = fault.is_forward, fault.cause == "swapped", fault.cause in _SHARING
            distinct.setdefault((op or fault.cause, aspect), fault)
    alike = defaultdict(list)
    for fault in distinct.values():
        failure = fault.run.failure if fault.cause == "crash" else None
        alike[fault.cause, failure and _origin(failure)].append(fault)
    for faults in alike.values():
        yield from [faults] if _have_one_source(faults, survey) else ([f] for f in faults)


def _origin(failure: Failure) -> object:
    """What two crashes share if one bug causes both. That is most often their line."""
    if isinstance(failure.error, NameError):  # such as a missing import
        return str(failure.error)
    return adds_to_none(failure) or (failure.place, type(failure.error))


def _explains(cause: Fault, effect: Fault, survey: Survey) -> bool:
    """Whether `effect` may be no more than a result of `cause`."""
    if effect.form not in survey.runs or (effect.is_forward and not cause.is_forward):
        return False
    assert effect.form
    if cause.form is None:  # an operation that is built from others is a whole graph in itself
        return cause.cause not in ("no-seed", "late-seed") and survey.is_composite(effect.form)
    if cause.form.method == effect.form.method:
        return cause.is_forward and not effect.is_forward
    return cause.form in survey.bases[effect.form]


def _have_one_source(faults: list[Fault], survey: Survey) -> bool:
    """Whether like faults in several operations come from code that those operations share."""
    first = faults[0]
    if first.cause == "crash" or first.form is None:
        return True
    if first.is_forward:
        return False
    faulty = {fault.form.op for fault in survey.faults if fault.form}
    slot = min(fault.slot for fault in faults)
    innocent = [
        form
        for form in survey.runs
        if form.op not in faulty and survey.takes_part(form, slot) and not survey.is_composite(form)
    ]
    if first.cause == "slope":
        patterns = {slope_pattern(fault, survey) for fault in faults}
        return not innocent and (len(faults) > 2 or (len(patterns) == 1 and patterns != {""}))
    runs = [survey.runs[fault.form][0] for fault in faults if fault.form]
    shared = frozenset.intersection(*(run.backward_calls for run in runs))
    return bool(shared.difference(*(survey.runs[form][0].backward_calls for form in innocent)))
