"""Tables, and the numbers in them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field


@dataclass
class Report:
    blocks: list[str] = field(default_factory=list)
    """Paragraphs and tables."""
    faults: list[str] = field(default_factory=list)

    def __add__(self, other: "Report") -> "Report":
        return Report(self.blocks + other.blocks, self.faults + other.faults)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Columns with nothing in them are left out."""
    columns = [[str(cell) for cell in column] for column in zip(header, *rows, strict=True) if any(column[1:])]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    ruled = [[title, "-" * len(title), *cells] for title, *cells in padded]
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*ruled, strict=True))


def three_figures(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:#.3g}".rstrip(".")


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{three_figures(seconds)} s" if seconds >= 1 else f"{three_figures(1000 * seconds)} ms"


def megabytes(size: float | None) -> str:
    return "" if size is None else f"{size / 1e6:,.0f} MB"


def verdict(target: str, is_met: bool) -> str:
    return f"{target}: {'met' if is_met else '**missed**'}"
