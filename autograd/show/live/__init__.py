"""The player, with numbers that can be changed. Jupyter and the playground share `LiveGraph`."""

from gradwalk.autograd.show.live.graph import LiveGraph, Numbers, Run, describe
from gradwalk.autograd.show.live.notebook import live
