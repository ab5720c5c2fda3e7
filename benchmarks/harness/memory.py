"""Peak memory as the operating system counts it, so that what compiled code allocates is counted too. Linux only."""

import ctypes
import gc
import re
from collections.abc import Callable
from pathlib import Path

PROCESS = Path("/proc/self")


def watch_memory() -> Callable[[], int | None]:
    """Returns a function that gives the most bytes held since now, beyond what is held now."""
    gc.collect()
    try:
        # Freed pages that the allocator still holds could be reused unseen.
        ctypes.CDLL("libc.so.6").malloc_trim(0)
        (PROCESS / "clear_refs").write_text("5")  # Resets the high-water mark.
    except OSError:
        return lambda: None
    before = _bytes_of("VmRSS")
    return lambda: max(_bytes_of("VmHWM") - before, 0)


def _bytes_of(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s*(\d+) kB", (PROCESS / "status").read_text())[1])
