"""What a contestant found, and how far that is from a reference."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Answer:
    """Estimates by quappy's element names. A peer may give only some of them, and no sds."""

    mean: pd.Series
    sd: pd.Series | None = None
    ess: float | None = None

    @classmethod
    def of(cls, names: Sequence[str], mean: ArrayLike, covariance: ArrayLike | None = None) -> Self:
        """From the leading elements of a vector and its covariance."""
        size = len(names)
        sd = None if covariance is None else pd.Series(np.sqrt(np.diag(covariance))[:size], names)
        return cls(pd.Series(np.asarray(mean)[:size], names), sd)


@dataclass(frozen=True)
class Gap:
    """The worst errors over all elements, or a tolerance for them."""

    mean: float
    """In posterior sds."""
    sd: float | None
    """As a fraction."""

    def within(self, tolerance: "Gap") -> bool:
        return self.mean <= tolerance.mean and (self.sd is None or tolerance.sd is None or self.sd <= tolerance.sd)

    def __str__(self) -> str:
        return f"{self.mean:.3f} sd" + ("" if self.sd is None else f", sds {self.sd:.1%}")


def gap_between(answer: Answer, reference: Answer) -> Gap:
    names = answer.mean.index.intersection(reference.mean.index)
    scale = answer.sd if reference.sd is None else reference.sd

    def worst(errors: pd.Series) -> float:
        # A NaN, or no name in common, gives NaN, which is within no tolerance.
        return float(errors[names].abs().max(skipna=False))

    both_have_sds = answer.sd is not None and reference.sd is not None
    return Gap(worst((answer.mean - reference.mean) / scale), worst(answer.sd / scale - 1) if both_have_sds else None)
