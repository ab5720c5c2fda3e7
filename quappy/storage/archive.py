"""Save and load: a ZIP of NumPy arrays with a JSON header, and no pickle. docs/saving.md has the format."""

import io
import json
import os
import zipfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import IO

from quappy.arrays import Array, quietly
from quappy.errors import DataError, QuappyError
from quappy.fit.inputs import Inputs
from quappy.fit.result import Result
from quappy.storage.encoding import Decoder, Encoder
from quappy.storage.files import as_bytes, as_path, write_file
from quappy.storage.format_1 import read_format_1
from quappy.storage.schema import Header, header_of, posterior_parts

FORMAT = "quappy posterior"
VERSION = 2


def save(inputs: Inputs, result: Result, path: str | os.PathLike[str]) -> None:
    if inputs.function:
        raise QuappyError("A fit of a Python function cannot be saved, as the file holds no code.", remedy="Pickle it.")
    write_file(as_path(path), partial(_write, inputs, result))


def load(path: str | os.PathLike[str]) -> tuple[Inputs, Result]:
    with as_path(path).open("rb") as file:
        # A ZIP is read from its end, which a pipe does not allow.
        return _read(file if file.seekable() else io.BytesIO(file.read()), repr(os.fspath(path)))


def to_bytes(inputs: Inputs, result: Result) -> bytes:
    return as_bytes(partial(_write, inputs, result))


def from_bytes(content: bytes, function: Callable[[Array], float] | None) -> tuple[Inputs, Result]:
    inputs, result = _read(io.BytesIO(content), "The pickle")
    return replace(inputs, function=function), result


def _write(inputs: Inputs, result: Result, file: IO[bytes]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        header = {"format": FORMAT, "version": VERSION, **header_of(inputs, result, Encoder(archive))}
        # A ZipInfo has a fixed date, as the arrays do, so the same posterior always gives the same bytes.
        archive.writestr(zipfile.ZipInfo("header.json"), json.dumps(header))


@quietly
def _read(file: IO[bytes], name: str) -> tuple[Inputs, Result]:
    try:
        with zipfile.ZipFile(file) as archive:
            header = json.loads(archive.read("header.json"))
            _check_version(header, name)
            if header["version"] == 1:
                return read_format_1(header, archive)
            return posterior_parts(header, Decoder(archive))
    except (QuappyError, MemoryError):
        raise
    # A damaged archive can make zipfile, NumPy or pandas raise nearly anything.
    except Exception as error:
        raise DataError(
            f"{name} is not a saved posterior, or is truncated or damaged.",
            remedy="Use a whole file that fit.save(path) wrote.",
        ) from error


def _check_version(header: Header, name: str) -> None:
    if header["format"] != FORMAT:
        raise ValueError("Another program's file.")
    if header["version"] > VERSION:
        raise DataError(
            f"{name} has format version {header['version']}, and this quappy reads up to version {VERSION}.",
            remedy="Upgrade quappy to open this newer file.",
        )
