"""Every other public call, on a small and a large input. It is the last table of the analysis section."""

import io
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from harness.isolation import in_new_process
from harness.machine import version_of
from harness.markdown import Report, duration, megabytes, table
from harness.options import Options
from harness.timing import Measurement, measure
from workloads.book import heights, ratings
from workloads.models import Model
from workloads.regressions import in_columns

import quappy as qp

SMALL, LARGE = 352, 20_000
INTRODUCTION = f"""\
Every other call, with its default arguments, on a new fit each time. The small model is m4.3, with {SMALL} rows. The
large one is a linear regression of {LARGE:,} rows on 30 predictors; `grid`, `quap_function`, `pairs` and `plot_fit`
keep m4.3's three parameters at that many rows, and `probs` has seven categories. The intervals and `dens` take the
1,000 x rows draws of `link`, or one column of them. Plots are timed to a finished PNG."""


@dataclass(frozen=True)
class Inputs:
    rows: int
    folder: Path

    def model(self) -> Model:
        return heights() if self.rows == SMALL else in_columns("normal", self.rows, predictors=30)

    def narrow_model(self) -> Model:
        return heights(self.rows)

    def fit(self) -> qp.Fit:
        return _fitted(self.model())

    def narrow_fit(self) -> qp.Fit:
        return _fitted(self.narrow_model())

    def ordered_fit(self) -> qp.Fit:
        return _fitted(ratings(self.rows))

    def fits(self) -> dict[str, qp.Fit]:
        return {name: self.fit() for name in "ABC"}

    def draws(self) -> np.ndarray:
        return qp.link(self.fit())

    def fit_and_path(self) -> tuple[qp.Fit, Path]:
        return self.fit(), self.folder / "fit"

    def saved(self) -> Path:
        fit, path = self.fit_and_path()
        fit.save(path)
        return path


def _fitted(model: Model) -> qp.Fit:
    return qp.quap(model.text, model.data)


def _fit_function(model: Model) -> qp.Fit:
    height, weight = model.data["height"].to_numpy(), model.data["weight"].to_numpy()

    def log_density(a: float, b: float, sigma: float) -> float:
        return -len(height) * np.log(sigma) - np.sum((height - a - b * (weight - 45)) ** 2) / (2 * sigma**2)

    return qp.quap_function(log_density, {"a": 150, "b": 1, "sigma": 6})


def _render(drawn: Any) -> None:
    from matplotlib import pyplot

    drawn.figure.savefig(io.BytesIO(), format="png")
    pyplot.close("all")


# Each call, and what makes its argument.
CALLS: dict[str, tuple[Callable[[Any], Any], Callable[[Inputs], Any]]] = {
    "precis": (qp.precis, Inputs.fit),
    "extract_samples": (qp.extract_samples, Inputs.fit),
    "extract_prior": (qp.extract_prior, Inputs.fit),
    "draws": (lambda fit: qp.draws(fit, "a / sigma"), Inputs.fit),
    "PI": (qp.PI, Inputs.draws),
    "HPDI": (qp.HPDI, Inputs.draws),
    "chainmode": (qp.chainmode, Inputs.draws),
    "probs": (qp.probs, Inputs.ordered_fit),
    "log_lik": (qp.log_lik, Inputs.fit),
    "lppd": (qp.lppd, Inputs.fit),
    "compare": (qp.compare, Inputs.fits),
    "coeftab": (qp.coeftab, Inputs.fits),
    "ensemble": (qp.ensemble, Inputs.fits),
    "grid": (lambda model: qp.grid(model.text, model.data), Inputs.narrow_model),
    "refine": (qp.refine, Inputs.fit),
    "check": (qp.check, Inputs.fit),
    "quap_function": (_fit_function, Inputs.narrow_model),
    "save": (lambda pair: qp.Fit.save(*pair), Inputs.fit_and_path),
    "load": (qp.load, Inputs.saved),
    "to_arviz": (qp.to_arviz, Inputs.fit),
    "dens": (lambda draws: _render(qp.dens(draws[:, 0])), Inputs.draws),
    "pairs": (lambda fit: _render(qp.pairs(fit)), Inputs.narrow_fit),
    "plot_coefs": (lambda fit: _render(qp.plot_coefs(fit)), Inputs.fit),
    "plot_fit": (lambda fit: _render(qp.plot_fit(fit, "weight")), Inputs.narrow_fit),
    "postcheck": (lambda fit: _render(qp.postcheck(fit)), Inputs.fit),
}


def _measure_both(name: str) -> list[Measurement]:
    import matplotlib

    matplotlib.use("agg")
    call, argument_from = CALLS[name]

    def at(inputs: Inputs) -> Measurement:
        return measure(call, fresh=lambda: (argument_from(inputs),), seconds=0.5)

    with TemporaryDirectory() as folder:
        return [at(Inputs(rows, Path(folder))) for rows in (SMALL, LARGE)]


def run(options: Options) -> Report:
    lines, faults = [], []
    for name in CALLS:
        if not options.wants(name, "quappy") or (name == "to_arviz" and not version_of("arviz")):
            continue
        try:
            small, large = in_new_process(_measure_both, name, limit=options.limit)
        except (TimeoutError, ChildProcessError) as error:
            faults.append(f"{name}: {error}")
            continue
        lines.append([name, *map(duration, (small.first, small.warm, large.warm)), megabytes(large.memory)])
        print(*lines[-1], sep=" | ", file=sys.stderr)
    header = ("Call", "Small, first call", "Small, warm", "Large, warm", "Large, peak extra memory")
    return Report([INTRODUCTION, table(header, lines)] if lines else [], faults)
