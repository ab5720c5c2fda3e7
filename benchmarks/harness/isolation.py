"""A process for each contestant: none inherits another's memory, caches or thread pools."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, TypeVar

T = TypeVar("T")


def in_new_process(function: Callable[..., T], *arguments: Any, limit: float) -> T:
    """Raises TimeoutError after `limit` seconds, and ChildProcessError if the process crashes."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_reply, args=(sender, function, arguments))
    process.start()
    sender.close()
    try:
        if not receiver.poll(limit):
            # Interrupted, subprocess.run ends its own child, which a kill alone would leave running.
            os.kill(process.pid, signal.SIGINT)
            raise TimeoutError(f"over {limit:g} s")
        return receiver.recv()
    except EOFError:
        raise ChildProcessError("crashed") from None
    finally:
        process.join(timeout=2)
        process.kill()
        process.join()


def _reply(sender: Connection, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Keeps a library's chatter out of the tables.
    with suppress(KeyboardInterrupt):
        sender.send(function(*arguments))
