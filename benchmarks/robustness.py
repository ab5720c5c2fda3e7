"""How often quap, with no start values, reaches the best mode that a many-start SciPy search finds.

Two points' log-posteriors differ by half their squared distance in sds, so 0.01 sd is a gap of 0.00005.
"""

import argparse
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from random_models import Case, random_case
from scipy.optimize import minimize

import quappy as qp

GAP = 0.01**2 / 2
STARTS = 8
UNDEFINED = 1e300
# A coordinate this far out is a factor of e^12 from the truth: on a bound, or on its way to infinity.
FAR = 12


class Search:
    """Works in logs for positive unknowns, and in their own units for the others."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.truth, self.unit, self.positive = (
            np.array([getattr(unknown, field) for unknown in case.unknowns.values()])
            for field in ("truth", "unit", "positive")
        )

    def depth(self, u: np.ndarray) -> float:
        values = np.where(self.positive, self.truth * np.exp(u), self.truth + self.unit * u)
        height = self.case.log_posterior(dict(zip(self.case.unknowns, values, strict=True)))
        return -height if np.isfinite(height) else UNDEFINED

    def coordinates(self, values: np.ndarray) -> np.ndarray:
        return np.where(self.positive, np.log(values / self.truth), (values - self.truth) / self.unit)

    def polished(self, u: np.ndarray) -> np.ndarray:
        return minimize(self.depth, u, method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-8, "maxfev": 2000}).x

    def best(self, rng: np.random.Generator) -> np.ndarray:
        scatter = rng.normal(size=(STARTS, len(self.truth))) * np.linspace(0, 1.5, STARTS)[:, None]
        ends = [minimize(self.depth, start, method="BFGS").x for start in scatter]
        return self.polished(min(ends, key=self.depth))

    def has_no_peak(self, u: np.ndarray) -> bool:
        """Whether the best point is far out, or the density is as high further on."""
        further = self.polished(3 * u)
        is_level = self.depth(further) < self.depth(u) + GAP and np.abs(further - u).max() > 1
        return bool(np.abs(u).max() > FAR or is_level)


def verdict(seed: int) -> tuple[str, str]:
    case = random_case(seed)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        try:
            fit, note = qp.quap(case.text, case.data), ""
        except qp.FitError as error:
            fit, note = None, str(error).splitlines()[0]
    note = note or " ".join(str(warning.message).splitlines()[0] for warning in said)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        search = Search(case)
        best = search.best(np.random.default_rng(seed))
        if search.depth(best) == UNDEFINED:
            return "without a reference", case.kind
        if fit is None:
            return "rightly refused" if search.has_no_peak(best) else "wrongly refused", f"{case.kind}: {note}"
        mode = search.coordinates(fit.mode[list(case.unknowns)].to_numpy())
        gap = search.depth(mode) - min(search.depth(best), search.depth(search.polished(mode)))
    if gap < GAP:
        return "reached", ""
    return "missed, with a warning" if note else "missed silently", f"{case.kind}: {gap:.2g} below. {note}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    seeds, counts = range(arguments.first_seed, arguments.first_seed + arguments.models), Counter()
    with ProcessPoolExecutor() as pool:
        for seed, (result, note) in zip(seeds, pool.map(verdict, seeds), strict=True):
            counts[result] += 1
            if note:
                print(f"seed {seed}, {result}. {note}", flush=True)
    print(", ".join(f"{count:,} {result}" for result, count in counts.most_common()))


if __name__ == "__main__":
    main()
