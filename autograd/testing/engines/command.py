"""`gradwalk check`: check the engine in a file, in a process of its own that can be ended."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from gradwalk.autograd.core import write_whole
from gradwalk.autograd.testing.engines.check import NotAnEngine, check_engine
from gradwalk.autograd.testing.engines.runner import is_node
from gradwalk.autograd.testing.engines.watch import Stopped, Watch

MOST_SECONDS = 20
_MOST_LINES = 3_000_000  # enough for a short demonstration at the foot of the file
_CHILD = f"import sys; from {__name__} import in_child; in_child(*sys.argv[1:])"
_GUARD = 'Put code that is not part of the engine under `if __name__ == "__main__":`.'


class Outcome(NamedTuple):
    status: int  # 0 if it passes, 1 if it does not, and 2 if there is no engine to check
    text: str


def check_file(path: Path, class_name: str | None = None) -> Outcome:
    """Import a file and check its engine, whatever the code in it does."""
    if not path.is_file():
        return Outcome(2, f"there is no file {str(path)!r}. Give the .py file with your engine.")
    if path.suffix == ".ipynb":
        return Outcome(2, f"{path.name} is a notebook. Call check_engine(Value) in one of its cells.")
    with tempfile.TemporaryDirectory() as folder:
        note = Path(folder, "outcome.json")
        _leave(note, 2, f"{path.name} could not be checked: Python {{ending}}.")
        try:
            done = subprocess.run(
                [sys.executable, "-P", "-c", _CHILD, note, path.absolute(), class_name or ""],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"MPLBACKEND": "Agg"},  # or plt.show() would wait
                timeout=MOST_SECONDS,
            )
            ending = f"ended abruptly, with exit status {done.returncode}"
        except subprocess.TimeoutExpired:
            ending = f"was stopped after {MOST_SECONDS} seconds. It may wait or loop for ever"
        status, text = json.loads(note.read_bytes())
    return Outcome(status, text.replace("{ending}", ending))


def in_child(note: str, file: str, class_name: str) -> None:
    """Before each stage, leave word of what to say if this process gets no further."""
    path = Path(file)
    try:
        _leave(Path(note), 2, f"{path.name} does not import: it {{ending}}.\n{_GUARD}")
        cls = _engine_in(_imported(path), path.name, class_name)
        _leave(Path(note), 1, f"Engine check of {cls.__name__}: fail\n\nIts code {{ending}}.")
        report = check_engine(cls)
        _leave(Path(note), 0 if report else 1, str(report))
    except NotAnEngine as error:
        _leave(Path(note), 2, str(error))
    os._exit(0)  # without waiting for any thread that the file started


def _leave(note: Path, status: int, text: str) -> None:
    write_whole(note, json.dumps([status, text]).encode())


def _imported(path: Path) -> ModuleType:
    module = ModuleType(path.stem + "_" * (path.stem in sys.modules or path.stem == "__main__"))
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    sys.argv, sys.path[:0] = [str(path)], [str(path.parent)]  # as when it is run as a script
    sys.path.append(os.getcwd())  # for a file that imports the package which it is part of
    try:
        code = compile(path.read_bytes(), path, "exec")
    except (OSError, SyntaxError, ValueError) as error:
        line = (getattr(error, "text", None) or "").strip()
        problem = f"{type(error).__name__}: {error}\n    {line}".rstrip()
        raise NotAnEngine(f"{path.name} does not import: {problem}") from None
    if failure := Watch([str(path)], _MOST_LINES).run(lambda: exec(code, vars(module))):
        is_script = isinstance(failure.error, Stopped | SystemExit) or _classes(module)
        advice = f"\n{_GUARD}" if is_script else ""
        raise NotAnEngine(f"{path.name} does not import: it {failure}{advice}")
    return module


def _classes(module: ModuleType) -> dict[str, Any]:
    return {name: thing for name, thing in vars(module).items() if isinstance(thing, type)}


def _engine_in(module: ModuleType, file: str, class_name: str) -> Any:
    classes = _classes(module)
    own = {name: cls for name, cls in classes.items() if cls.__module__ == module.__name__}
    its_classes = f" Its classes: {', '.join(own)}." if own else ""
    if class_name:
        if class_name not in classes:
            raise NotAnEngine(f"{file} has no class {class_name}.{its_classes}")
        return classes[class_name]
    if "Value" in own:
        return own["Value"]
    for among in (own, classes):
        engines = {cls: name for name, cls in among.items() if _is_engine(cls)}
        if len(engines) > 1:
            names = ", ".join(engines.values())
            raise NotAnEngine(f"{file} has several engines: {names}. Choose one with --class.")
        if engines:
            return next(iter(engines))
    raise NotAnEngine(
        f"{file} has no class that is made from one number and has .data and backward()."
        f"{its_classes} Name yours with --class."
    )


def _is_engine(cls: Any) -> bool:
    """Whether it makes nodes. One whose own code fails counts, so that its crash is reported."""
    if not hasattr(cls, "backward"):
        return False
    nodes = []
    failure = Watch([], _MOST_LINES).run(lambda: nodes.append(cls(2.0)))
    return bool(failure.place) and hasattr(cls, "__add__") if failure else is_node(nodes[0])
