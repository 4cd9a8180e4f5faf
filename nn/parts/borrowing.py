"""Trying other weights in a model. `borrowed` puts its own back afterwards."""

from collections.abc import Sequence

from gradwalk.autograd.engine import Value
from gradwalk.nn.parts.data import Array


def set_weights(parameters: Sequence[Value], weights: Array) -> None:
    """Give the parameters the data of a snapshot."""
    if len(weights) != len(parameters):
        raise ValueError(
            f"the snapshot has {len(weights)} weights, but the model has {len(parameters)}. "
            "Pass the history that fit returned for this model."
        )
    for parameter, weight in zip(parameters, weights.tolist(), strict=True):
        parameter.data = weight
