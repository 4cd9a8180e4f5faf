"""Finding the weights that a module holds, naming them, and freezing them."""

from __future__ import annotations

import dataclasses
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradwalk.autograd.compiler.places import slots_of
from gradwalk.autograd.engine import Constant, Value

Tensor = NDArray[Any]  # Values, in the shape that they are saved in

_PARENT = {"parent", "_parent", "owner", "_owner"}  # how a part refers to the module that holds it
_ATOMS = {float, int, str, type(None)}  # these hold nothing

# A subclass may define its own `parameters()`, which may call ours. These reach across that call.
_being_asked: ContextVar[tuple[int, ...]] = ContextVar("being_asked", default=())
_with_frozen: ContextVar[bool] = ContextVar("with_frozen", default=False)


class Frozen(Value):
    """A weight that holds still: its grad is always 0, and optimisers pass over it."""

    __slots__ = ()

    _is_frozen = True
    grad = property(lambda self: 0.0, lambda self, grad: None)


def set_frozen(weights: Iterable[Value], frozen: bool) -> None:
    """Freeze or thaw in place, so that whatever refers to these Values sees the change."""
    for weight in weights:
        if type(weight) in (Value, Frozen):
            weight.grad = 0.0
            weight.__class__ = Frozen if frozen else Value
        elif frozen:
            raise TypeError(f"only a plain Value can be frozen, not a {type(weight).__name__}")


class Holder:
    """The part of a `Module` that knows its weights."""

    def parameters(self) -> list[Value]:
        """Every leaf Value held in an attribute, at any depth, each once, unless it is frozen."""
        leaves: list[Value] = []
        with _asking(self):
            _gather(_attributes(self), set(_being_asked.get()), leaves)
        found = dict.fromkeys(leaves)
        return list(found) if _with_frozen.get() else [p for p in found if not p._is_frozen]

    def named_parameters(self) -> dict[str, Tensor]:
        """Every weight, frozen or not, in arrays of Values with the names that `save` uses."""
        named: dict[str, Tensor] = {}
        for name, tensor in _tensors(self, "", _parents(self) - {id(self)}):
            if named.setdefault(name, tensor) is not tensor:
                raise ValueError(f"two sets of weights are both called {name!r}. Rename one.")
        # Only a `parameters()` of the user's own can know of weights that are in no attribute.
        known = {weight for tensor in named.values() for weight in tensor.flat}
        with _setting(_with_frozen, True), _asking(self):
            others = [p for p in dict.fromkeys(self.parameters()) if p not in known]
        return named | ({"parameters()": np.array(others, dtype=object)} if others else {})

    def _named_parts(self) -> dict[str, Any]:
        return _attributes(self)


def are_plain(modules: Any, kind: type) -> bool:
    """Whether this is a list of `kind` itself, since a subclass may hold more weights."""
    return isinstance(modules, list) and {kind}.issuperset(map(type, modules))


def other_parts(module: Holder, taken: str) -> dict[str, Any]:
    """The attributes besides `taken`, which a subclass may have added to."""
    return {
        f"{name}_" if name in ("weight", "bias") else name: part
        for name, part in _attributes(module).items()
        if name != taken
    }


def _is_weight(thing: Any) -> bool:
    return isinstance(thing, Value) and thing.op is None and type(thing) is not Constant


def _items(thing: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(thing, dict):
        return thing.items()
    if isinstance(thing, np.ndarray):
        return enumerate(thing.flat) if thing.dtype == object else ()
    if isinstance(thing, (list, tuple, deque)):
        return enumerate(thing)
    return _attributes(thing).items() if _is_record(type(thing)) else ()


def _is_record(kind: type) -> bool:
    """Whether this class only groups its attributes. Ours, such as History, hold no weights."""
    is_ours = kind.__module__.startswith("gradwalk.")
    return issubclass(kind, SimpleNamespace) or (dataclasses.is_dataclass(kind) and not is_ours)


def _attributes(thing: Any) -> dict[str, Any]:
    """`vars`, and whatever is in slots."""
    found: dict[str, Any] = getattr(thing, "__dict__", {})
    if not hasattr(type(thing), "__slots__"):
        return found
    return found | {name: getattr(thing, name, None) for name in slots_of(type(thing))}


@contextmanager
def _setting(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def _asking(module: Holder) -> AbstractContextManager[None]:
    """Within this block, a reference back to `module` or to its parent is not followed."""
    return _setting(_being_asked, (*_being_asked.get(), id(module), *_parents(module)))


def _gather(container: Any, seen: set[int], found: list[Value]) -> None:
    """Add the weights in `container` to `found`."""
    if _is_row_of_values(container):
        found += [thing for thing in container if thing.op is None]
        return
    for _, thing in _items(container):
        if isinstance(thing, Value):
            if _is_weight(thing):
                found.append(thing)
        elif type(thing) not in _ATOMS and id(thing) not in seen:
            seen.add(id(thing))
            if not isinstance(thing, Holder):
                _gather(thing, seen, found)
            elif type(thing).parameters is Holder.parameters:
                _gather(_attributes(thing), seen, found)
            else:
                with _asking(thing):
                    found += thing.parameters()


def _is_row_of_values(thing: Any) -> bool:
    """A quick test for where nearly all weights are kept, such as a neuron's `w`."""
    return type(thing) is list and {Value, Frozen}.issuperset(map(type, thing))


def _modules_in(thing: Any, seen: set[int], deep: bool) -> Iterator[Holder]:
    """The modules in a container and, if `deep`, those that they hold in turn."""
    for _, part in () if _is_row_of_values(thing) else _items(thing):
        if id(part) not in seen:
            seen.add(id(part))
            if not isinstance(part, Holder):
                yield from _modules_in(part, seen, deep)
                continue
            yield part
            yield from _modules_in(vars(part), seen, deep) if deep else ()


def _parents(module: Holder) -> set[int]:
    """The ids of the modules that hold this one, and that it calls its parent or owner."""
    named = [part for name, part in vars(module).items() if name in _PARENT]
    return {
        id(part)
        for part in named
        if isinstance(part, Holder)
        and any(held is module for held in _modules_in(vars(part), set(), deep=True))
    }


def refuse_circle(module: Holder) -> None:
    """Raise if `module` holds a module that holds it, since either could be the other's part."""
    for other in _modules_in(vars(module), {id(module), *_parents(module)}, deep=True):
        parts = {name: part for name, part in vars(other).items() if name not in _PARENT}
        if any(held is module for held in _modules_in(parts, set(), deep=False)):
            raise ValueError(
                f"this {type(module).__name__} and a {type(other).__name__} refer to each other, "
                "so either could be a part of the other. Call the part's reference `parent`."
            )


def _tensors(thing: Any, name: str, inside: set[int]) -> Iterator[tuple[str, Tensor]]:
    """Each rectangle of weights. A module that is held twice keeps the first of its names."""
    if id(thing) in inside:
        return
    if _shape(thing, depth=32) is not None:
        yield name, np.array(thing.tolist() if isinstance(thing, np.ndarray) else thing, object)
        return
    is_module = isinstance(thing, Holder)
    inside.add(id(thing))
    for key, part in thing._named_parts().items() if is_module else _items(thing):
        yield from _tensors(part, f"{name}.{key}" if name else str(key), inside)
    if not is_module:
        inside.remove(id(thing))


def _shape(thing: Any, depth: int) -> tuple[int, ...] | None:
    """The shape of a rectangle of weights, and None for anything else."""
    if isinstance(thing, np.ndarray) and thing.dtype == object:
        thing = thing.tolist()
    if _is_weight(thing):
        return ()
    if not (isinstance(thing, list | tuple) and thing and depth):
        return None
    first = _shape(thing[0], depth - 1)
    if first is None or any(_shape(item, depth - 1) != first for item in thing[1:]):
        return None
    return (len(thing), *first)
