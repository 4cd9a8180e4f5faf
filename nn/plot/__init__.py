"""Pictures of training. Each plot draws on `ax`, or on a new figure, and returns the Axes."""

from gradwalk.nn.plot.boundary import boundary
from gradwalk.nn.plot.curves import line, loss
from gradwalk.nn.plot.descent import descent
from gradwalk.nn.plot.gradients import gradients
from gradwalk.nn.plot.network import network
from gradwalk.nn.plot.replay import replay

__all__ = ["boundary", "descent", "gradients", "line", "loss", "network", "replay"]
