"""How long do pumps last? Most are still running when the study ends, so their lives are censored. Simulated."""

import numpy as np
import pandas as pd

import quappy as qp

rng = np.random.default_rng(1)
pumps = pd.DataFrame({"seal": np.repeat(["old", "new"], 100)})
life = rng.weibull(1.5, 200) * np.where(pumps["seal"] == "new", 45, 30)
watched = rng.uniform(12, 48, 200)
pumps["months"] = np.minimum(life, watched)
pumps["running"] = life > watched

model = """
    months ~ censored(weibull(shape, scale[seal]), right=running)
    shape ~ lognormal(0, 0.5)
    scale ~ lognormal(3.5, 1)
    gain = scale["new"]/scale["old"]
"""
fit = qp.quap(model, pumps)
print(qp.precis(fit).round(2))

# Predictions are of the whole life, so they are far above the average of what was recorded.
seals = pd.DataFrame({"seal": ["old", "new"]}, index=["old", "new"])
lives = qp.predict(fit, seals).assign(recorded=pumps.groupby("seal")["months"].mean())
print(lives.round(1))

ax = qp.plot_fit(fit, "seal", kind="survival")
ax.set_ylabel("share still running")
ax.figure.savefig("survival.png")
