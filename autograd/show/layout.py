"""A Digraph that can be laid out with or without Graphviz installed."""

import base64
import inspect
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import graphviz

from gradwalk.autograd.core import write_whole

# pygraphviz runs in a process of its own, as `dot` does. There Ctrl-C can stop a long layout,
# and what its C libraries print does not land in the user's notebook.
_PYGRAPHVIZ = """
import sys, pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
sys.stdout.buffer.write(graph.draw(prog=sys.argv[1], format=sys.argv[2]))
"""


class Picture(graphviz.Digraph):  # type: ignore[misc]
    """A `graphviz.Digraph` that fits a notebook's cell, and uses pygraphviz if `dot` is missing."""

    def pipe(self, *args: Any, **options: Any) -> Any:
        """The picture as bytes, or as text given an `encoding`."""
        if shutil.which("dot"):
            return super().pipe(*args, **options)
        given = _by_name(super().pipe, args, options)
        format = (given["format"] or self.format).lower()
        content = _laid_out(self.source, given["engine"] or self.engine, format)
        return content.decode(given["encoding"]) if given["encoding"] else content

    def render(self, *args: Any, **options: Any) -> Any:
        """Write the source and the picture, and return the picture's path."""
        if shutil.which("dot"):
            return super().render(*args, **options)
        given = _by_name(super().render, args, options)
        outfile = given["outfile"] and Path(given["outfile"])
        filename = given["filename"] or (outfile and outfile.with_suffix(".gv"))
        format = given["format"] or (outfile and outfile.suffix[1:]) or self.format
        source = Path(self.save(filename, directory=given["directory"]))
        target = Path(self.directory, outfile) if outfile else Path(f"{source}.{format}")
        if given["raise_if_result_exists"] and target.exists():
            raise graphviz.FileExistsError(f"{target} exists. Remove it, or pick another name.")
        if target.resolve() == source.resolve() and not given["overwrite_source"]:
            raise ValueError(f"{target} would replace its own source. Pass overwrite_source=True.")
        write_whole(target, self.pipe(format, engine=given["engine"]))
        if given["cleanup"] and target.resolve() != source.resolve():
            source.unlink()
        if given["view"]:
            graphviz.view(target)
        return str(target)

    def as_image(self) -> str:
        """An HTML image that shrinks to the width available, which a bare SVG would not."""
        return _image(self._compact_svg())

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None, **_: Any) -> Any:
        if include is not None or exclude is not None:
            return super()._repr_mimebundle_(include, exclude)
        svg = self._compact_svg()
        return {"text/html": _image(svg), "image/svg+xml": svg}

    def __repr__(self) -> str:
        return "<picture of a graph>"

    def _compact_svg(self) -> str:
        svg = self.pipe(format="svg", encoding="utf-8")
        return re.sub(r"<!--.*?-->|<title>.*?</title>|\n(?=<)", "", svg[svg.index("<svg") :])


def _by_name(method: Any, args: tuple[Any, ...], options: dict[str, Any]) -> dict[str, Any]:
    """A call's arguments, with the defaults filled in."""
    bound = inspect.signature(method).bind(*args, **options)
    bound.apply_defaults()
    return bound.arguments


def _image(svg: str) -> str:
    data = base64.b64encode(svg.encode()).decode()
    return (
        '<img alt="A graph of a computation" '
        f'style="max-width:100%;height:auto" src="data:image/svg+xml;base64,{data}">'
    )


def _laid_out(source: str, engine: str, format: str) -> bytes:
    command = [sys.executable, "-P", "-c", _PYGRAPHVIZ, engine, format]
    done = subprocess.run(command, input=source.encode(), capture_output=True)
    if done.returncode:
        raise RuntimeError(
            f"pygraphviz could not make this {format}. Try format='svg', or install Graphviz so "
            f"that `dot` is on PATH. It said: {done.stderr.decode(errors='replace')[-500:]}"
        )
    return done.stdout
