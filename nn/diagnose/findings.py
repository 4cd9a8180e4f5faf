"""Why a network does not learn: the checks of its data and its training, and their order."""

from collections.abc import Iterator
from dataclasses import dataclass
from textwrap import fill
from typing import Any

import numpy as np

from gradwalk.nn.diagnose import faults
from gradwalk.nn.diagnose.evidence import Evidence, Signs
from gradwalk.nn.losses import Loss
from gradwalk.nn.modules import Module
from gradwalk.nn.parts import as_examples, borrowed
from gradwalk.nn.training import History


@dataclass(frozen=True)
class Finding:
    """One fault: its `kind`, the `evidence` for it in numbers, and the `remedy`."""

    kind: str
    evidence: str
    remedy: str

    @property
    def message(self) -> str:
        return f"{self.evidence} {self.remedy}"

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


class Diagnosis(list[Finding]):
    """A list of findings, causes before their symptoms, that prints as a report."""

    def __repr__(self) -> str:
        def paragraph(text: str) -> str:
            return fill(text, 88, initial_indent="  ", subsequent_indent="  ")

        parts = [f"{f.kind}\n{paragraph(f.evidence)}\n{paragraph(f.remedy)}" for f in self]
        return "\n\n".join(parts) or "No fault found."


def diagnose(
    model: Module,
    X: Any,
    y: Any,
    history: History | None = None,
    *,
    loss: Loss | None = None,
    backend: str = "auto",
) -> Diagnosis:
    """What is wrong with a model or its training, or an empty list. The model is left as it is.

    The loss and the rate come from `history`. Without one, pass `loss`, or it is inferred from
    the outputs and the targets. `backend` is as in `fit`.

    >>> from gradwalk.nn import MLP, datasets
    >>> model = MLP(2, [3, 1], activation="sigmoid", init="zeros")
    >>> [finding.kind for finding in diagnose(model, *datasets.xor())]
    ['symmetric']
    """
    if not isinstance(history, History | None):
        raise TypeError(
            f"history must be the History that fit returned, not {type(history).__name__}. After "
            "a DivergenceError, pass its .history. For a loop of your own, pass "
            "History(loss_function, lr, losses)."
        )
    inputs, targets = as_examples(X, y, model)
    with borrowed(model.parameters()), np.errstate(all="ignore"):
        seen = Evidence(model, inputs, targets, history, loss, backend)
        wrong = [Finding("wrong-derivative", *sign) for sign in faults.wrong_derivatives(seen)]
        twins = _found("symmetric", faults.symmetric(seen))
        # A wrong derivative can send the loss anywhere, so the curve then says nothing more.
        rate = [] if wrong else _found("rate-too-high", _rate_too_high(seen))
        flat = _found("dead-relu", faults.dead(seen)) + _found("saturated", faults.saturated(seen))
        # `stuck` is for a halt that nothing else accounts for.
        blocked = flat and seen.error > 0.9 and max(map(len, seen.layers)) > 2
        explained = wrong or twins or rate or blocked or any(_unscaled(seen, in_trouble=False))
        stuck = [] if explained else _found("stuck", _stuck(seen))
        scale = _found("unscaled-inputs", _unscaled(seen, in_trouble=bool(rate or flat or stuck)))
    return Diagnosis(wrong + twins + scale + rate + flat + stuck)


def _found(kind: str, signs: Signs) -> list[Finding]:
    first = next(signs, None)
    return [Finding(kind, *first)] if first else []


def _unscaled(seen: Evidence, in_trouble: bool) -> Signs:
    if seen.is_good:
        return
    inputs = seen.inputs
    sizes = np.hypot.reduce(inputs, axis=0, initial=0) / np.sqrt(len(inputs))  # root mean square
    ranges = np.ptp(inputs, axis=0)
    # A scale that is merely awkward is named only once training has gone wrong.
    large, narrow = (6, 0.15) if in_trouble else (20, 0.03)
    remedy = (
        "Give each column mean 0 and spread 1, with (X - X.mean(0)) / X.std(0), and start again. "
        "Leave out any column that is constant."
    )

    def span(column: Any) -> str:
        low, high = inputs[:, column].min(), inputs[:, column].max()
        return f"Column {column} of X runs from {low:.6g} to {high:.6g}"

    if sizes.max() > large and _meets_weights(seen, large):
        yield (
            f"{span(sizes.argmax())}, where starting weights and rates suit numbers near 1. Its "
            f"weights get gradients about {sizes.max():.3g} times as large as a bias does.",
            remedy,
        )
    if 0 < ranges.max() < narrow and seen.is_poor:
        yield (
            f"{span(ranges.argmax())}, and no column varies more. Weights would have to reach "
            f"about {1 / ranges.max():.3g} to tell the examples apart.",
            remedy,
        )


def _meets_weights(seen: Evidence, size: float) -> bool:
    """Whether a large input reaches a weight as it is: a model may scale its inputs itself."""
    weights = set(seen.parameters)
    return seen.overflowed or any(
        abs(slope) > size / 2
        for nodes in seen.graphs
        for node in nodes
        for source, slope in node.flows()
        if source in weights
    )


def _rate_too_high(seen: Evidence) -> Signs:
    losses, run = seen.losses, seen.history
    at_rate = f" at rate {run.lr:g}" if run else ""
    lower = f"a lower rate, such as {run.lr / 10:g}" if run else "a tenth of the rate"
    remedy = f"Start again from fresh weights with {lower}."
    largest = np.abs(seen.weights).max(initial=0)
    if seen.overflowed and (run or largest > 30 or not any(_unscaled(seen, in_trouble=True))):
        yield f"The loss overflows{at_rate}, and the largest weight is {largest:.3g}.", remedy
    if seen.overflowed or not seen.is_poor:
        return
    if len(losses) and seen.loss > losses[0] > 0 and seen.loss > 1.5 * losses[0]:
        yield f"The loss rose from {losses[0]:.3g} to {seen.loss:.3g}{at_rate}.", remedy
    erratic = len(losses) >= 20 and seen.jitter > 0.15 * seen.quarters[-1]
    # Mini-batches make any loss wander a little, which matters only if the fit suffers for it.
    suffers = seen.error > min(seen.reachable + 0.2, 0.98)
    # Behind a dead layer, the output's bias can go on lowering the loss with nothing learned.
    halted = not seen.is_improving or (seen.error > 0.9 and any(faults.dead(seen)))
    if seen.quarters and losses.min() > 0 and suffers and (erratic or halted):
        yield from ((sign + at_rate + ".", remedy) for sign in _unsteady(seen))
    reach = 30 * max(1.0, np.abs(seen.targets).max())
    farthest = max((abs(output.data) for output in seen.outputs), default=0)
    wild = largest > 30 and seen.error > 1.1 and farthest > reach and not seen.is_improving
    # With no losses to go by, saturated neurons may as well have started out that large.
    if wild and (len(losses) or not any(faults.saturated(seen))):
        yield (
            f"The weights have run away{at_rate}: the largest is {largest:.3g}, the outputs reach "
            f"{farthest:.3g} and the loss is {seen.loss:.3g}.",
            remedy,
        )


def _unsteady(seen: Evidence) -> Iterator[str]:
    """Signs that steps overshoot, in a run whose loss is poor, and erratic or no longer falling."""
    assert seen.history is not None
    losses, late = seen.losses, seen.quarters[-1]
    if late > 1.1 * losses[0] and late - losses[0] > 3 * seen.jitter:
        yield f"The loss rose from {losses[0]:.3g} to {late:.3g}"
    if losses.max() > 5 * losses[0]:
        yield f"The loss leapt from {losses[0]:.3g} to {losses.max():.3g}"
    if late > 2 * losses.min():
        yield f"The loss fell to {losses.min():.3g} and went back up to {late:.3g}"
    if seen.jitter > 0.15 * late:
        yield f"The loss jumps by about {seen.jitter:.2g} from epoch to epoch, around {late:.3g},"
    if seen.is_long and late > 1.4 * seen.loss and len(seen.rows) == len(seen.inputs):
        yield (
            f"Each update undoes the one before: examples meet a loss of {late:.3g} in training, "
            f"but {seen.loss:.3g} while the weights stand still,"
        )
    lr = seen.history.lr
    if seen.error > 1.2 and (after := seen.loss_after_step(lr)) >= seen.loss * (1 - 1e-6):
        if (gentle := seen.loss_after_step(lr / 10)) < 0.9 * seen.loss:
            yield (
                f"From a loss of {seen.loss:.3g}, a tenth of a step leads to {gentle:.3g}, and a "
                f"whole step to {after:.3g}"
            )
        if lr > 1:
            yield f"Training ends with {seen.error:.3g} times a constant answer's squared error"
    if losses[0] > 1000 * late and seen.error > 0.9:
        yield f"The loss was {losses[0]:.3g} in the first epoch, and nothing was learned after that"
    if lr > 1 and any(faults.saturated(seen)):
        yield f"Weights have reached {np.abs(seen.weights).max():.3g}, and saturated their neurons,"
    moved = np.mean(np.abs(seen.weights) > 1)
    if lr >= 0.3 and seen.error > 0.9 and moved > 0.4 and any(faults.dead(seen)):
        yield f"Steps threw {moved:.0%} of the weights beyond ±1, and switched ReLUs off for good,"


def _stuck(seen: Evidence) -> Signs:
    if not seen.is_poor or seen.is_improving:
        return
    if seen.is_long:
        _, middle, late = seen.quarters
        halt = (
            f"The loss has flattened at {late:.3g}: it changed by {late / middle - 1:+.1%} over "
            f"the last {len(seen.losses) // 4} of {len(seen.losses)} epochs."
        )
    else:
        # An untrained model is on a plateau too. Its biases are 0, or a constant would beat it.
        trained = seen.weights.all() and (seen.error < 0.9 or abs(seen.error - 1) < 1e-3)
        trial = seen.trial() if seen.quarters or trained else []
        if not trial or min(trial) < 0.85 * trial[0]:
            return
        halt = (
            f"The loss has flattened at {trial[0]:.3g}: a trial of {len(trial)} more steps got no "
            f"lower than {min(trial):.3g}."
        )
    within_reach = (
        f"about {seen.reachable:.0%} is within reach"
        if seen.reachable < 0.9
        else "simple methods do no better, so X may say little about y"
    )
    score = f"The squared error is {seen.error:.0%} of that of a constant answer"
    yield (
        f"{halt} {score}, and {within_reach}."
        if seen.is_scored
        else f"{halt} That is {seen.error:.0%} of the first epoch's.",
        "Use more hidden neurons, or start again from another seed. If every seed ends here, "
        "try another rate.",
    )
