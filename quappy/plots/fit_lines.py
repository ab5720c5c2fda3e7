"""What `plot_fit` draws: for each group the mean, or a probability for each category, with the rows behind it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from quappy.analysis.intervals import PI
from quappy.analysis.prediction import probs
from quappy.arrays import Seed
from quappy.plots.heavy_tails import centre
from quappy.plots.outcome import Plotted
from quappy.plots.predictors import Split, Varied, hold

_DRAWS_OF_PROBABILITIES = 400


@dataclass(frozen=True)
class FitLine:
    group: int
    name: str
    table: pd.DataFrame
    """A row for each value of the predictor, with columns of `predict`."""
    observations: pd.DataFrame | None


@dataclass(frozen=True)
class Grid:
    """Every value of the predictor, in every group, as new data."""

    plotted: Plotted
    across: Varied
    split: Split
    data: dict[str, Any]
    groups: dict[str, str]
    notes: list[str]
    """What the other columns are held at."""

    def rows_of(self, group: int) -> slice:
        size = len(self.across.values)
        return slice(group * size, (group + 1) * size)

    def observations_of(self, group: int) -> pd.DataFrame | None:
        if not self.plotted.is_observed:
            return None
        table = self.plotted.observations
        table = table.assign(place=self.across.rows[table.index])[self.split.rows[table.index] == group]
        return table.dropna(subset=["place", "value"])


def grid_of(plotted: Plotted, predictor: str, across: Varied, split: Split) -> Grid:
    varied = {predictor: np.tile(across.values, len(split.values))}
    if split.column is not None:
        varied[split.column] = np.repeat(split.values, len(across.values))
    held = hold(plotted, list(varied), len(varied[predictor]))
    return Grid(plotted, across, split, held.values | varied, held.groups, held.notes)


def mean_lines(grid: Grid, prob: float, seed: Seed) -> list[FitLine]:
    table = grid.plotted.predicted(grid.data, prob, seed, grid.groups)
    if grid.plotted.is_binary:
        # A new 0 or 1 can be either, nearly everywhere.
        table = table.drop(columns=["sim_lower", "sim_upper"])
    scores = grid.plotted.outcome.scores()
    lines = []
    for group, name in enumerate(grid.split.names):
        rows = grid.observations_of(group)
        if rows is not None and scores is not None:
            rows = rows.assign(**dict.fromkeys(("value", "lower", "upper"), scores[rows["value"].to_numpy(np.intp)]))
        label = name if grid.split.column else str(centre(table).name)
        lines.append(FitLine(group, label, table.iloc[grid.rows_of(group)], rows))
    return lines


def category_lines(grid: Grid, prob: float, seed: Seed, *, is_cumulative: bool) -> list[FitLine]:
    """The probability of each category, or of it and all below. The last of those is 1, and is left out."""
    outcome = grid.plotted.outcome
    labels = outcome.categories or ()
    chances = probs(
        grid.plotted.posterior, grid.data, var=outcome.name, n=_DRAWS_OF_PROBABILITIES, groups=grid.groups, seed=seed
    )
    if is_cumulative:
        chances = chances.cumsum(axis=-1)
        labels = labels[:-1]
    relation, is_met = ("≤", np.less_equal) if is_cumulative else ("=", np.equal)
    lines = []
    for group in range(len(grid.split.names)):
        rows = grid.observations_of(group)
        for position, label in enumerate(labels):
            draws = chances[:, grid.rows_of(group), position]
            lower, upper = PI(draws, prob)
            table = pd.DataFrame({"mean": draws.mean(axis=0), "lower": lower, "upper": upper})
            seen = None if rows is None else rows.assign(value=is_met(rows["value"], position))
            lines.append(FitLine(group, f"{outcome.name} {relation} {label}", table, seen))
    return lines
