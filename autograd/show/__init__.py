"""Pictures and explanations of a graph, and the player that steps through one."""

from gradwalk.autograd.show.explanation import Explanation, explain
from gradwalk.autograd.show.layout import Picture
from gradwalk.autograd.show.paper import worksheet
from gradwalk.autograd.show.picture import draw

__all__ = ["Explanation", "draw", "explain", "worksheet"]
