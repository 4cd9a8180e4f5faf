"""Architecture search, in three independent parts: a space, a strategy and a reward.

`searching` joins them, `trials` runs the candidates, and `result` holds what was found.
Spaces: `spaces`; `cells`, `cell_spaces` and `drop_path`; `stage_nets`.
Rewards: `accuracy`, `latency`.
Strategies: `strategies` with its `controller`, and `progressive` with its `predictor`.
"""

from gradwalk.nn.methods.search.accuracy import Accuracy
from gradwalk.nn.methods.search.cell_spaces import NASNetSpace, PNASSpace
from gradwalk.nn.methods.search.cells import Block, CellNet
from gradwalk.nn.methods.search.controller import Controller
from gradwalk.nn.methods.search.drawing import draw_cell, plot_pareto, plot_search
from gradwalk.nn.methods.search.drop_path import drop_probability, fit_drop_path
from gradwalk.nn.methods.search.latency import LatencyReward, measure_latency
from gradwalk.nn.methods.search.progressive import PNAS
from gradwalk.nn.methods.search.result import SearchResult, Trial
from gradwalk.nn.methods.search.searching import search
from gradwalk.nn.methods.search.spaces import NetSpace, TokenSpace
from gradwalk.nn.methods.search.stage_nets import MnasNetSpace, Stage, StageNet
from gradwalk.nn.methods.search.strategies import PPO, Reinforce
