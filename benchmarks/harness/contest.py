"""A contest: some work, those who do it, and how they are judged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from harness.answers import Answer, Gap
from harness.timing import Measurement

SAME_MODE = Gap(mean=0.05, sd=0.01)


class Role(Enum):
    QUAPPY = auto()
    PEER = auto()
    YARDSTICK = auto()
    """Shown for scale, and never counted as the fastest peer: a floor, or an easier task."""


@dataclass(frozen=True)
class Contestant:
    """One library with one setting. A library enters once for each setting that is worth trying."""

    name: str
    measure: Callable[[Any], Measurement]
    """Given the row's workload."""
    setting: str = ""
    role: Role = Role.PEER
    needs: str | None = None
    """The package without which it is absent."""
    tolerance: Gap | None = None
    """In place of the row's, for one that estimates something slightly different."""


@dataclass(frozen=True)
class Comparison:
    """One line of the summary."""

    target: float | None = None
    """The speed-up to reach."""
    rival: str | None = None
    """By default, the fastest peer."""
    ours: str = "quappy"
    with_compilation: bool = False
    """Whether the rival's first call counts, in place of its warm ones."""


@dataclass(frozen=True)
class Row:
    name: str
    workload: Callable[[], Any]
    contestants: Sequence[Contestant]
    comparisons: Sequence[Comparison] = (Comparison(),)
    reference: Answer | None = None
    """By default, quappy's answer."""
    tolerance: Gap = SAME_MODE
    least_ess: float = 0
    memory_limit: float | None = None
