"""Can I trust the approximation? Two dose-response models, by every method.

The logins are from BDA-Cyber, chapter 4, and the bioassay from Gelman et al., Bayesian Data Analysis.
"""

import importlib.util
import time
from collections.abc import Callable

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import quappy as qp

model = """
    events ~ binomial(trials, p)
    logit(p) = a + b*dose
    c(a, b) ~ flat()
    ld50 = -a/b
"""
experiments = {
    "logins": pd.DataFrame({"dose": [1, 3, 5, 10, 20], "trials": [200, 150, 80, 40, 15], "events": [2, 8, 18, 25, 14]}),
    "bioassay": pd.DataFrame({"dose": [-0.86, -0.30, -0.05, 0.73], "trials": 5, "events": [0, 1, 3, 5]}),
}

methods: dict[str, Callable[[pd.DataFrame], qp.Posterior]] = {
    "grid": lambda data: qp.grid(model, data),
    "laplace": lambda data: qp.quap(model, data),
    "refine": lambda data: qp.refine(qp.quap(model, data)),
}
if importlib.util.find_spec("nutpie"):
    methods["nuts"] = lambda data: qp.nuts(model, data, chains=2, seed=1)
else:
    print('NUTS is left out. To add it, in a clone of quappy: pip install ".[mcmc]"')


def overlap(first: np.ndarray, second: np.ndarray) -> float:
    """The length that two intervals share, over the length that they cover."""
    return max(min(first[1], second[1]) - max(first[0], second[0]), 0) / np.ptp([*first, *second])


def timed(method: Callable[[pd.DataFrame], qp.Posterior], data: pd.DataFrame) -> tuple[qp.Posterior, float]:
    start = time.perf_counter()
    return method(data), 1000 * (time.perf_counter() - start)


# A method's first call also imports what it needs, which says nothing about the method.
for method in methods.values():
    method(experiments["logins"])

figure, panels = plt.subplots(2, 2, figsize=(9, 6), layout="constrained")
tables, checks = {}, {}
for (name, data), (left, right) in zip(experiments.items(), panels, strict=True):
    posteriors, rows = {}, {}
    for label, method in methods.items():
        posteriors[label], milliseconds = timed(method, data)
        interval = qp.PI(qp.draws(posteriors[label], "ld50"))
        exact = qp.PI(qp.draws(posteriors["grid"], "ld50"))
        rows[label] = [posteriors[label].coef["b"], *interval, overlap(interval, exact), milliseconds]
    columns = ["mean of b", "ld50 5.5%", "ld50 94.5%", "overlap with grid", "ms"]
    tables[name], checks[name] = pd.DataFrame(rows, columns).T, qp.check(posteriors["laplace"])
    print(f"\n{name}\n{tables[name].round(2)}\n{checks[name].verdict}")

    qp.dens(posteriors, pars="b", ax=left).set_title(f"{name}: slope")
    qp.dens(posteriors, pars="ld50", ax=right).set_title(f"{name}: LD50")
panels[1, 1].set_xlim(-0.6, 0.4)
figure.savefig("trust.png")

# The bioassay's contours are not ellipses, so no bell curve can match them.
qp.pairs(posteriors["grid"], pars=["a", "b"]).savefig("trust_contours.png")

# A grid small enough to check by hand: each row is p^2 (1 - p)^6, over the sum of those.
coarse = qp.grid(
    "positives ~ binomial(8, p); p ~ uniform(0, 1)", {"positives": 2}, axes={"p": np.linspace(0, 1, 11)}
).table
print(f"\n2 positives in 8\n{coarse.round(3).to_string(index=False)}")
