"""The player: a web page that steps through a pass. `narration` words it, and `web/` shows it."""

from gradwalk.autograd.show.player.narration import Json
from gradwalk.autograd.show.player.page import Player
