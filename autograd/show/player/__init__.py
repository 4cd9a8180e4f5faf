"""The player: a web page that steps through a pass. `narration` words it, and `web/` shows it."""

from gradwalk.autograd.show.player.digits import Digits, for_sum
from gradwalk.autograd.show.player.film import Pass, page_data
from gradwalk.autograd.show.player.geometry import geometry, widest
from gradwalk.autograd.show.player.narration import Json
from gradwalk.autograd.show.player.page import Player, embedded, page, page_path, save_page
