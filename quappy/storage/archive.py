"""Save and load: a ZIP of NumPy arrays with a JSON header, and no pickle. docs/saving.md has the format."""

import io
import json
import os
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

from quappy.approximations.approximation import Approximation
from quappy.approximations.chains import Chains
from quappy.approximations.gaussian import Gaussian
from quappy.approximations.grid_masses import Grid
from quappy.approximations.weighted_draws import WeightedDraws
from quappy.arrays import Array, quietly
from quappy.errors import DataError, QuappyError
from quappy.fit.inputs import Inputs
from quappy.fit.result import PriorDraws, Result
from quappy.model.model import parse, rebind
from quappy.storage.encoding import Decoder, Encoder

FORMAT, VERSION = "quappy posterior", 1


def save(inputs: Inputs, result: Result, path: str | os.PathLike[str], *, data: bool = True) -> None:
    if inputs.function:
        raise QuappyError("A fit of a Python function cannot be saved, as the file holds no code.", remedy="Pickle it.")
    target = _as_path(path).resolve()
    # Written beside the target and then renamed, so that a reader sees the old file or the new, never a part.
    draft = target.parent / f".{uuid4().hex}.tmp"
    try:
        with draft.open("xb") as file:
            _write(inputs, result, file)
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def load(path: str | os.PathLike[str]) -> tuple[Inputs, Result]:
    with _as_path(path).open("rb") as file:
        return _read(file, repr(os.fspath(path)), None)


def _as_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise QuappyError(
            f"The path must be text or a Path, not a {type(path).__name__}.",
            remedy="To keep a posterior as bytes, pickle it.",
        )
    return Path(os.path.expanduser(path))


def to_bytes(inputs: Inputs, result: Result) -> bytes:
    file = io.BytesIO()
    _write(inputs, result, file)
    return file.getvalue()


def from_bytes(content: bytes, function: Callable[[Array], float] | None) -> tuple[Inputs, Result]:
    return _read(io.BytesIO(content), "The pickle", function)


def _write(inputs: Inputs, result: Result, file: IO[bytes]) -> None:
    model = inputs.model
    with zipfile.ZipFile(file, "w") as archive:
        encode = Encoder(archive)
        header = {
            "format": FORMAT,
            "version": VERSION,
            "method": result.method,
            "text": model.spec.text,
            "prior_only": model.is_prior_only,
            "elements": model.layout.names,
            "options": encode(inputs.options),
            "table": encode(model.table),
            "posterior": {key: encode(value) for key, value in vars(result).items() if key != "approximation"}
            | {"kind": result.approximation.kind, "arrays": encode(result.approximation.to_arrays())},
        }
        archive.writestr("header.json", json.dumps(header))


@quietly
def _read(file: IO[bytes], name: str, function: Callable[[Array], float] | None) -> tuple[Inputs, Result]:
    try:
        with zipfile.ZipFile(file) as archive:
            header = json.loads(archive.read("header.json"))
            _check_version(header, name)
            decode = Decoder(archive)
            options, table = decode(header["options"]), decode(header["table"])
            parts = {key: decode(value) for key, value in header["posterior"].items()}
        model = rebind(parse(header["text"], options.start), table, prior_only=header["prior_only"])
        if model.layout.names != header["elements"]:
            raise ValueError("The elements are not the model's.")
        kind, arrays = parts.pop("kind"), parts.pop("arrays")
        kinds: dict[str, type[Approximation]] = {each.kind: each for each in (Gaussian, WeightedDraws, Grid, Chains)}
        approximation = PriorDraws(model) if kind == "prior" else kinds[kind].from_arrays(arrays, model.constraints)
        return Inputs(model, options, function), Result(approximation=approximation, **parts)
    except (QuappyError, MemoryError):
        raise
    # A damaged archive can make zipfile, NumPy or pandas raise nearly anything.
    except Exception as error:
        raise DataError(
            f"{name} is not a saved posterior, or is truncated or damaged.",
            remedy="Use a whole file that fit.save(path) wrote.",
        ) from error


def _check_version(header: dict[str, Any], name: str) -> None:
    if header["format"] != FORMAT:
        raise ValueError("Another program's file.")
    if header["version"] > VERSION:
        raise DataError(
            f"{name} has format version {header['version']}, and this quappy reads up to version {VERSION}.",
            remedy="Upgrade quappy to open this newer file.",
        )
