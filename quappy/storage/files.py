"""Write a file so that nobody sees a part of it, and nobody new can read it."""

import errno
import io
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeAlias
from uuid import uuid4

from quappy.errors import QuappyError

Writer: TypeAlias = Callable[[IO[bytes]], None]

_ANY_WRITER = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def as_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise QuappyError(
            f"The path must be text or a Path, not a {type(path).__name__}.",
            remedy="To keep a posterior as bytes, pickle it.",
        )
    return Path(os.path.expanduser(path))


def write_file(path: Path, write: Writer) -> None:
    """A plain file is replaced in one step. A pipe or a device is written to, and stays what it is."""
    try:
        existing = path.stat() if path.exists() else None
        if existing is None or stat.S_ISREG(existing.st_mode):
            _replace(path.resolve(), existing, write)
        else:
            path.write_bytes(as_bytes(write))
    except OSError as error:
        # The draft's name would mean nothing to the user.
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None


def as_bytes(write: Writer) -> bytes:
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def _replace(target: Path, existing: os.stat_result | None, write: Writer) -> None:
    # A rename asks only the folder's permission, so the file's own is checked here.
    if existing and not (existing.st_mode & _ANY_WRITER and os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, "The file is read-only")
    draft = target.with_name(f".{uuid4().hex}.tmp")
    mode = existing.st_mode & stat.S_IRWXU if existing else 0o666
    try:
        with open(draft, "xb", opener=partial(os.open, mode=mode)) as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())
        if existing:
            _copy_access(existing, draft)
        draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()


def _copy_access(existing: os.stat_result, draft: Path) -> None:
    """Give the draft the old file's owners and mode. If its group cannot be kept, no other group gains its rights."""
    if hasattr(os, "chown"):
        for owner, group in ((-1, existing.st_gid), (existing.st_uid, -1)):
            with suppress(OSError):
                os.chown(draft, owner, group)
    mode = stat.S_IMODE(existing.st_mode)
    draft.chmod(mode if draft.stat().st_gid == existing.st_gid else mode & ~stat.S_IRWXG)
