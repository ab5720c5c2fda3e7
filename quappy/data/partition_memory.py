"""Let a task reuse the memory that it frees."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# glibc's numbers for the two settings, and its own threshold for mapping an allocation afresh.
_TRIM, _MMAP = -1, -3
_USUAL_MMAP = 2**17
_KEPT_BYTES = 2**25


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Dask starts its workers with glibc set to return memory at once.

    Every temporary array then faults its pages in anew, which makes a kernel three times slower. The worker's own
    settings are put back afterwards, and the memory is returned then.
    """
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    mmap = os.environ.get("MALLOC_MMAP_THRESHOLD_", str(_USUAL_MMAP))
    if not (trim.isdecimal() and mmap.isdecimal() and platform.libc_ver()[0] == "glibc"):
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_TRIM, 4 * _KEPT_BYTES)
    libc.mallopt(_MMAP, _KEPT_BYTES)
    try:
        yield
    finally:
        libc.mallopt(_TRIM, int(trim))
        libc.mallopt(_MMAP, int(mmap))
        libc.malloc_trim(0)
