"""Fit once, save the posterior without its rows, and score new alerts from the file. Simulated."""

import numpy as np
import pandas as pd

import quappy as qp

rng = np.random.default_rng(2)
rules = np.array([f"rule {number}" for number in range(1, 13)])
noisiness = rng.normal(0, 1, size=12)
fired = rng.integers(12, size=3000)
history = pd.DataFrame({"rule": rules[fired], "failures": rng.poisson(4, 3000), "at_night": rng.random(3000) < 0.3})
history["real"] = rng.binomial(1, qp.inv_logit(-4 + noisiness[fired] + 0.4 * history["failures"] + history["at_night"]))

model = """
    real ~ bernoulli(p)
    logit(p) = a[rule] + b_failures*failures + b_night*at_night
    a[rule] ~ normal(a_bar, tau)
    a_bar ~ normal(-2, 2)
    c(b_failures, b_night) ~ normal(0, 1)
    tau ~ exponential(1)
"""
fit = qp.quap(model, history)
qp.postcheck(fit).figure.savefig("alerts.png")
fit.save("alerts.quap")

# Later, in another process. Rule 13 has no history, so it is scored as a new member of the population of rules.
scorer = qp.load("alerts.quap")
alerts = pd.DataFrame({"rule": ["rule 1", "rule 4", "rule 13"], "failures": [2, 9, 9], "at_night": [False, True, True]})
scores = qp.predict(scorer, alerts, groups={"rule": "new"})
print(alerts.join(scores[["mean", "lower", "upper"]]).sort_values("mean", ascending=False).round(2))
