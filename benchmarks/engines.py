"""How often `check_engine` names the right cause, and how often it blames a right engine.

    python benchmarks/engines.py

A faulty engine counts only if each of its bugs gets one finding, with the right kind, operation
and cause, and there is no other finding.
"""

import sys
import tempfile
from pathlib import Path

from gradwalk.autograd.testing import check_engine

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from cases import engines, more_engines


def main(folder):
    def check(name, source):
        return check_engine(engines.load(source, folder / f"engine{abs(hash(name))}.py"))

    misses = []
    print("| Engines | Faulty ones failed | Causes named rightly | Right ones not passed |")
    print("|---|---|---|---|")
    for title, cases in {"First set": engines, "Second set": more_engines}.items():
        reports = {name: check(name, source) for name, (source, *_) in cases.FAULTY.items()}
        failed = sum(report.verdict == "fail" for report in reports.values())
        misnamed = [
            name
            for name, (_, *expected) in cases.FAULTY.items()
            if not engines.names_rightly(reports[name], expected)
        ]
        alarms = [name for name, source in cases.RIGHT.items() if not check(name, source)]
        misses += misnamed + alarms
        count = len(reports)
        print(
            f"| {title} | {failed} of {count} | {count - len(misnamed)} of {count} "
            f"| {len(alarms)} of {len(cases.RIGHT)} |",
            flush=True,
        )
    print(f"\nMisses: {', '.join(misses) or 'none'}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
