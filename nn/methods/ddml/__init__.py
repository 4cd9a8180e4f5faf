"""Metric learning. The `model` is trained as `twins`, on `pairs` of examples."""

from gradwalk.nn.methods.ddml.model import DDML
