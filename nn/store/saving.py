"""Saving and loading models as safetensors files, which hold numbers and text but no code."""

import json
from pathlib import Path
from typing import Any, TypeVar, overload

import numpy as np
import safetensors
import safetensors.numpy

from gradwalk.autograd.core import PathLike, uninterrupted, write_whole
from gradwalk.autograd.engine import Value
from gradwalk.nn.modules import Module
from gradwalk.nn.parts import Array, Tensor, set_frozen
from gradwalk.nn.store.architecture import CUSTOM, describe, difference, rebuild

Model = TypeVar("Model", bound=Module)

FORMAT = 1
_VERSION_KEY = "gradwalk_format_version"
_FLOATS = {"F64": "<f8", "F32": "<f4", "F16": "<f2"}


def save(model: Module, path: PathLike) -> None:
    """Write the model's weights, exactly, and its architecture. A failure leaves the old file."""
    if not isinstance(model, Module):
        raise TypeError(f"save takes a Module and then a path, not a {type(model).__name__} first")
    tensors = model.named_parameters()
    weights = [weight for tensor in tensors.values() for weight in tensor.flat]
    if not weights:
        raise ValueError(f"this {type(model).__name__} has no weights to save. Build or fit it.")
    frozen = {name: _frozen(tensor) for name, tensor in tensors.items()}
    metadata = {
        _VERSION_KEY: str(FORMAT),
        "architecture": json.dumps(describe(model)),
        "frozen": json.dumps({name: which for name, which in frozen.items() if which}),
        "tied": json.dumps(len(set(weights)) < len(weights)),
    }
    arrays = {
        name: np.array([weight.data for weight in tensor.flat]).reshape(tensor.shape)
        for name, tensor in tensors.items()
    }
    write_whole(path, safetensors.numpy.save(arrays, metadata))


def _frozen(tensor: Tensor) -> bool | list[int]:
    """True if all of these weights are frozen, and otherwise the positions of those that are."""
    positions = [i for i, weight in enumerate(tensor.flat) if weight.is_frozen]
    return len(positions) == tensor.size or positions


@overload
def load(path: PathLike, model: None = None) -> Any: ...
@overload
def load(path: PathLike, model: Model) -> Model: ...
def load(path: PathLike, model: Module | None = None) -> Any:
    """The model in a file: rebuilt from its architecture, or `model` with the file's weights.

    A file that is damaged, foreign, newer or made for another model raises a ValueError, and
    changes nothing.
    """
    if isinstance(path, Module) or not (model is None or isinstance(model, Module)):
        raise TypeError("load takes a path and then, optionally, a Module to put the weights in")
    try:
        arrays, metadata = _read(Path(path).expanduser())
        if model is None:
            model = _rebuilt(arrays, metadata)
        elif fault := difference(metadata["architecture"], describe(model)):
            _match(arrays, model.named_parameters())  # a wrong shape is the plainer complaint
            raise ValueError(f"it is for another model: {fault}")
        numbers = _match(arrays, model.named_parameters())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"cannot load {path}: {error}") from error
    uninterrupted(lambda: _assign(numbers))  # never half of one model and half of another
    return model


def _assign(numbers: dict[Value, float]) -> None:
    for weight, number in numbers.items():
        weight.data = number


def _read(path: Path) -> tuple[dict[str, Array], dict[str, Any]]:
    with path.open("rb") as file:
        try:
            with safetensors.safe_open(path, "numpy") as opened:  # reads the header, not bfloat16
                metadata = _parsed(opened.metadata() or {})
            tensors = safetensors.deserialize(file.read())  # type: ignore[no-untyped-call]
        except safetensors.SafetensorError as error:
            raise ValueError(_why_unreadable(file.read(9), error)) from error
    return {name: _floats(name, **tensor) for name, tensor in tensors}, metadata


def _why_unreadable(start: bytes, error: Exception) -> str:
    if len(start) < 9 or start.endswith(b"{"):
        return f"it is truncated or damaged ({error}). Copy or save it again."
    return (
        "it is not a safetensors file. Pickles, which torch.save writes, are never opened; "
        "in PyTorch, use safetensors.torch.save_file(net.state_dict(), path)."
    )


def _parsed(metadata: dict[str, str]) -> dict[str, Any]:
    if _VERSION_KEY not in metadata:
        return {"architecture": CUSTOM}
    version = metadata[_VERSION_KEY]
    if version.isdecimal() and int(version) > FORMAT:
        raise ValueError(
            f"its format version, {version}, is newer than this gradwalk's, {FORMAT}. "
            "Upgrade gradwalk."
        )
    if version != str(FORMAT):
        raise ValueError(f"its format version, {version!r}, is not one that gradwalk writes")
    try:
        return {key: json.loads(metadata[key]) for key in ("architecture", "frozen", "tied")}
    except (KeyError, ValueError) as error:
        raise ValueError(f"its metadata is damaged ({error!r}). Save it again.") from error


def _floats(name: str, dtype: str, shape: list[int], data: bytes) -> Array:
    if dtype == "BF16":  # the upper half of a float32
        numbers = (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)
    elif dtype in _FLOATS:
        numbers = np.frombuffer(data, _FLOATS[dtype])
    else:
        raise ValueError(f"{name!r} holds {dtype}, but weights must be F64, F32, F16 or BF16")
    if np.isnan(numbers).any():
        raise ValueError(f"{name!r} holds NaN, so the model had diverged or the file is damaged")
    return numbers.astype(np.float64).reshape(shape)


def _rebuilt(arrays: dict[str, Array], metadata: dict[str, Any]) -> Module:
    try:
        if "tied" not in metadata:
            raise ValueError("it was not saved by gradwalk, and has no architecture")
        model = rebuild(metadata["architecture"], sum(array.size for array in arrays.values()))
        tensors = model.named_parameters()
        weights = [weight for tensor in tensors.values() for weight in tensor.flat]
        if metadata["tied"] and len(set(weights)) == len(weights):
            raise ValueError("some of its weights are shared, which its architecture does not say")
        _match(arrays, tensors)
        set_frozen(weights, False)
        for name, which in metadata["frozen"].items():
            set_frozen(tensors[name].flat[slice(None) if which is True else which], True)
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        cause = error if isinstance(error, ValueError) else f"its metadata is damaged ({error!r})"
        raise ValueError(
            f"{str(cause).rstrip('.')}. Build the model yourself, and call load(path, model)."
        ) from error
    return model


def _match(arrays: dict[str, Array], tensors: dict[str, Tensor]) -> dict[Value, float]:
    """The number that the file has for each weight, if it has just those."""
    missing, extra = sorted(tensors.keys() - arrays), sorted(arrays.keys() - tensors)
    if missing or extra:
        faults = [f"it lacks the model's {_some(missing)}"] * bool(missing)
        faults += [f"the model has no place for its {_some(extra)}"] * bool(extra)
        raise ValueError("it does not match the model: " + ", and ".join(faults))
    numbers: dict[Value, float] = {}
    for name, tensor in tensors.items():
        if arrays[name].shape != tensor.shape:
            raise ValueError(
                f"it does not match the model: {name!r} has the shape {arrays[name].shape} in the "
                f"file, but {tensor.shape} in the model"
            )
        for weight, number in zip(tensor.flat, arrays[name].ravel().tolist(), strict=True):
            if numbers.setdefault(weight, number) != number:
                raise ValueError(f"the model shares a weight of {name!r}, but the file does not")
    return numbers


def _some(names: list[str]) -> str:
    return ", ".join(map(repr, names[:6])) + (f" and {len(names) - 6} more" * (len(names) > 6))
