"""Chapter 7: overfitting, information criteria and outliers. Needs the book's data."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import quappy as qp

rng = np.random.default_rng(7)


def sample(size: int) -> dict[str, np.ndarray]:
    x = rng.uniform(-1, 1, size)
    return {"x": x, "y": rng.normal(x - 2 * x**2, 0.5)}


# The truth is a parabola. Higher powers go on improving the fit to the rows in hand, and spoil the fit to new ones.
# One small sample could show anything, so we average over twenty.
samples, new_rows = [sample(20) for _ in range(20)], sample(200)
scores = pd.DataFrame(index=pd.RangeIndex(1, 7, name="degree"), columns=["fitted rows", "new rows"], dtype=float)
for degree in scores.index:
    terms = " + ".join(f"b[{power}]*x^{power}" for power in range(1, degree + 1))
    first = qp.quap(f"y ~ normal(a + {terms}, 0.5); a ~ normal(0, 10); b ~ normal(0, 10)", samples[0])
    refits = [first.refit(rows) for rows in samples]
    scores.loc[degree] = [-2 * np.mean([qp.lppd(fit, rows) for fit in refits]) for rows in (None, new_rows)]
print(f"Deviance per row\n{scores.round(2)}\n")

# WAIC estimates the score on new rows without having any.
waffles = qp.load_data("WaffleDivorce").set_index("Location")
states = pd.DataFrame(
    {
        "divorce": qp.standardize(waffles["Divorce"]),
        "marriage": qp.standardize(waffles["Marriage"]),
        "age": qp.standardize(waffles["MedianAgeMarriage"]),
    }
)
priors = "a ~ normal(0, 0.2); sigma ~ exponential(1); b ~ normal(0, 0.5)"
means = {"age": "a + b[1]*age", "marriage": "a + b[2]*marriage", "both": "a + b[1]*age + b[2]*marriage"}
fits = {name: qp.quap(f"divorce ~ normal({mu}, sigma); {priors}", states) for name, mu in means.items()}
ranking = qp.compare(fits, n=4000)
print(ranking.round(1))

# PSIS warns of any row that sways the fit too much. Here that is what we came to see.
with warnings.catch_warnings(record=True, action="always", category=qp.QuappyWarning) as caught:
    normal = qp.PSIS(fits["both"], n=4000, pointwise=True)
for warning in caught:
    print(f"\n{warning.message}")

# Thick tails are less surprised by such a row, so it pulls less, and the effect of age comes out stronger.
robust = qp.quap(f"divorce ~ student_t(2, {means['both']}, sigma); {priors}", states)
student = qp.PSIS(robust, n=4000, pointwise=True)
print(qp.coeftab({"normal": fits["both"], "student_t": robust}).round(2))

figure, panels = plt.subplot_mosaic("AB;CC", figsize=(9, 6.5), height_ratios=[3, 2], layout="constrained")
scores.plot(ax=panels["A"], style=["o-", "s--"], ylabel="deviance per row")
panels["B"].plot(normal["k"], normal["penalty"], "o", label="normal")
panels["B"].plot(student["k"], student["penalty"], "x", label="student_t")
for state, row in normal.nlargest(2, "penalty").iterrows():
    panels["B"].annotate(state, (row["k"], row["penalty"]), (-6, -3), textcoords="offset points", ha="right")
panels["B"].set(xlabel="Pareto k", ylabel="penalty")
panels["B"].legend(loc="upper left")
qp.plot_compare(ranking, ax=panels["C"])
figure.savefig("chapter_07.png")
