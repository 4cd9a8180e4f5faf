"""Find the bugs in someone else's engine, by running small graphs on it and on gradwalk.

forms.py, examples.py   the operations to try, and small graphs made of them
watch.py, runner.py     running the engine's code, which may print, crash or never end
rules.py, order.py      the experiments: on each operation, and on the pass as a whole
blame.py, wording.py    from many failed experiments to one finding for each bug
remarks.py              limits that are not bugs
check.py, report.py     `check_engine`, and what it returns
picture.py              a finding's picture
command.py, loading.py  `gradwalk check`
"""

from gradwalk.autograd.testing.engines.check import NotAnEngine, assert_engine, check_engine
from gradwalk.autograd.testing.engines.command import check_file
from gradwalk.autograd.testing.engines.loading import engine_from
from gradwalk.autograd.testing.engines.report import EngineReport, Finding
