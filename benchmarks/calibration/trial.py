"""Fit one simulated data set, and find where the truth lies among the draws."""

import time
import traceback
import warnings
import zlib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import quappy as qp
from benchmarks.calibration.kinds import all_kinds
from benchmarks.calibration.simulation import Simulation

DRAWS = 4000
# What quap promises of a verified answer.
MEAN_TOLERANCE = 0.2
SD_TOLERANCE = 0.15
# Enough that the reference's own error, about 0.016 sd, is small beside those.
REFERENCE_ESS = 4000
# One true value in some hundreds lies beyond every draw by chance, but not by this many times the draws' range.
EXCLUDED_BEYOND = 0.5


@dataclass
class Trial:
    kind: str
    seed: int
    method: str = ""
    seconds: float = 0.0
    """The fit's CPU time."""
    ranks: list[np.ndarray] = field(default_factory=list)
    """For each quantity, the share of draws below each element's true value."""
    faults: dict[str, str] = field(default_factory=dict)
    """What went wrong, by the column of the report that counts it."""


def simulate(kind: str, seed: int) -> Simulation:
    """The data set of a line of the report."""
    return all_kinds()[kind](np.random.default_rng([seed, zlib.crc32(kind.encode())]))


def run_trial(kind: str, seed: int, *, method: str, against_ulam: bool) -> Trial:
    trial = Trial(kind, seed)
    simulation = simulate(kind, seed)
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            _measure(trial, simulation, method, against_ulam)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            where = f"{Path(place.filename).name}:{place.lineno}"
            trial.faults["Exception"] = f"{type(error).__name__} at {where}: {_first_line(error)}"
    if caught:
        trial.faults["Warning"] = _first_line(caught[0].message)
    return trial


def _measure(trial: Trial, simulation: Simulation, method: str, against_ulam: bool) -> None:
    started = time.process_time()
    try:
        fit = getattr(qp, method)(simulation.text, simulation.data, **simulation.options)
    finally:
        trial.seconds = time.process_time() - started
    trial.method = fit.method

    draws = _draws(fit, simulation)
    undefined = [name for name, values in draws.items() if not np.isfinite(values).all()]
    if undefined:
        trial.faults["NaN"] = ", ".join(undefined)
        return

    rng = np.random.default_rng(trial.seed)
    truth = {name: np.ravel(value) for name, value in (simulation.truth | simulation.row_truth).items()}
    trial.ranks = [_ranks(draws[name], value, rng) for name, value in truth.items()]
    excluded = [name for name, value in truth.items() if _excludes(draws[name], value)]
    if excluded:
        trial.faults["Truth excluded"] = ", ".join(excluded)

    if against_ulam:
        reference = qp.ulam(simulation.text, simulation.data, ess=REFERENCE_ESS, seed=1, **simulation.options)
        gaps = _gaps(draws, _draws(reference, simulation))
        if gaps:
            trial.faults["Unlike ulam"] = "; ".join(gaps)


def _draws(fit: qp.Posterior, simulation: Simulation) -> dict[str, np.ndarray]:
    """Draws x elements of each quantity."""
    draws = {expression: qp.draws(fit, expression, DRAWS) for expression in simulation.truth}
    draws |= {name: qp.link(fit, var=name, n=DRAWS) for name in simulation.row_truth}
    return {name: np.reshape(values, (DRAWS, -1)) for name, values in draws.items()}


def _ranks(draws: np.ndarray, truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Ties are broken at random, so that the rank of a discrete quantity is uniform too."""
    if draws.shape[1] != truth.size:
        raise ValueError(f"the kind gives {truth.size} true values for {draws.shape[1]} elements")
    below = (draws < truth).sum(axis=0)
    tied = (draws == truth).sum(axis=0)
    return (below + rng.random(truth.size) * (tied + 1)) / (len(draws) + 1)


def _excludes(draws: np.ndarray, truth: np.ndarray) -> bool:
    margin = EXCLUDED_BEYOND * np.ptp(draws, axis=0)
    return bool(np.any((truth < draws.min(axis=0) - margin) | (truth > draws.max(axis=0) + margin)))


def _gaps(draws: dict[str, np.ndarray], reference: dict[str, np.ndarray]) -> list[str]:
    """The quantities whose worst mean or sd is out of tolerance."""
    gaps = []
    for name, values in draws.items():
        varies = reference[name].std(axis=0) > 0
        found = values[:, varies]
        expected = reference[name][:, varies]
        sd = expected.std(axis=0)
        mean_gap = np.max(np.abs(found.mean(axis=0) - expected.mean(axis=0)) / sd, initial=0)
        sd_gap = np.max(np.abs(found.std(axis=0) / sd - 1), initial=0)
        if mean_gap > MEAN_TOLERANCE or sd_gap > SD_TOLERANCE:
            gaps.append(f"{name} (mean {mean_gap:.2f} sd, sd {sd_gap:.0%})")
    return gaps


def _first_line(message: object) -> str:
    return str(message).partition("\n")[0]
