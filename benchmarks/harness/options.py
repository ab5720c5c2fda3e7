"""What the command line asked for."""

import re
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    cases: Path | None
    only: str
    limit: float
    """The seconds that one process may take."""

    def wants(self, *names: str) -> bool:
        """Words match from their start, so that "linear" does not select "nonlinear"."""
        text = " ".join(names)
        return any(
            all(re.search(rf"(?<![\w-]){re.escape(word)}", text, re.IGNORECASE) for word in alternative.split())
            for alternative in self.only.split("|")
        )
