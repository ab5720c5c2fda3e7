"""Save and load: a ZIP of NumPy arrays with a JSON header, and no pickle. docs/saving.md has the format."""

import io
import json
import os
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

from quappy.arrays import Array, quietly
from quappy.errors import DataError, QuappyError
from quappy.fit.inputs import Inputs
from quappy.model.model import parse, rebind
from quappy.posterior.base import Posterior
from quappy.posterior.chains import Chains
from quappy.posterior.fits import LaplaceFit, NestedFit, RefinedFit
from quappy.posterior.grid import Grid
from quappy.posterior.prior import Prior
from quappy.storage.encoding import Decoder, Encoder

FORMAT, VERSION = "quappy posterior", 1

_FIELDS = {"bell": "gaussian", "cloud": "weighted_draws"}
_KEYS = {name: key for key, name in _FIELDS.items()}
_METHODS: dict[str, Callable[..., Posterior]] = {
    kind.method: kind for kind in (LaplaceFit, RefinedFit, NestedFit, Grid, Chains, Prior)
}


def save(posterior: Posterior, path: str | os.PathLike[str]) -> None:
    if posterior.inputs.function:
        raise QuappyError("A fit of a Python function cannot be saved, as the file holds no code.", remedy="Pickle it.")
    target = _as_path(path).resolve()
    # Written beside the target and then renamed, so that a reader sees the old file or the new, never a part.
    draft = target.parent / f".{uuid4().hex}.tmp"
    try:
        with draft.open("xb") as file:
            _write(posterior, file)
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


def load(path: str | os.PathLike[str]) -> Posterior:
    """Open a posterior that `save` wrote. No code in the file is run.

    Examples
    --------
    >>> qp.quap("k ~ binomial(9, p); p ~ uniform(0, 1)", {"k": 6}).save("globe.quap")
    >>> qp.load("globe.quap").coef.round(2).to_dict()
    {'p': 0.67}
    """
    with _as_path(path).open("rb") as file:
        return _read(file, repr(os.fspath(path)), None)


def _as_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise QuappyError(
            f"The path must be text or a Path, not a {type(path).__name__}.",
            remedy="To keep a posterior as bytes, pickle it.",
        )
    return Path(os.path.expanduser(path))


def to_bytes(posterior: Posterior) -> bytes:
    file = io.BytesIO()
    _write(posterior, file)
    return file.getvalue()


def from_bytes(content: bytes, function: Callable[[Array], float] | None) -> Posterior:
    return _read(io.BytesIO(content), "The pickle", function)


def _write(posterior: Posterior, file: IO[bytes]) -> None:
    model = posterior.model
    with zipfile.ZipFile(file, "w") as archive:
        encode = Encoder(archive)
        header = {
            "format": FORMAT,
            "version": VERSION,
            "method": posterior.method,
            "text": model.spec.text,
            "prior_only": model.is_prior_only,
            "elements": model.layout.names,
            "options": encode(posterior.inputs.options),
            "table": encode(model.table),
            "posterior": {
                _KEYS.get(each.name, each.name): encode(getattr(posterior, each.name)) for each in fields(posterior)[1:]
            },
        }
        archive.writestr("header.json", json.dumps(header))


@quietly
def _read(file: IO[bytes], name: str, function: Callable[[Array], float] | None) -> Posterior:
    try:
        with zipfile.ZipFile(file) as archive:
            header = json.loads(archive.read("header.json"))
            _check_version(header, name)
            decode = Decoder(archive)
            options, table = decode(header["options"]), decode(header["table"])
            parts = {_FIELDS.get(key, key): decode(value) for key, value in header["posterior"].items()}
        model = rebind(parse(header["text"], options.start), table, prior_only=header["prior_only"])
        if model.layout.names != header["elements"]:
            raise ValueError("The elements are not the model's.")
        return _METHODS[header["method"]](Inputs(model, options, function), **parts)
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
