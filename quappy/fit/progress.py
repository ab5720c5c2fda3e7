"""A progress count for long work, shown only to a person."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_PATIENCE = 2.0  # Seconds.


def is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def progress(description: str) -> Iterator[Callable[[], object]]:
    """Yields the function to call after each step."""
    if not is_watched():
        yield lambda: None
        return
    from tqdm import tqdm

    with tqdm(desc=description, unit=" steps", delay=_PATIENCE, leave=False) as bar:
        yield bar.update
