"""Layerwise learning. The `model` trains its `stages` one at a time."""

from gradwalk.nn.methods.layerwise.model import Layerwise
