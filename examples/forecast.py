"""Forecast daily tickets from a level that drifts and a weekly pattern. Simulated."""

import numpy as np
import pandas as pd

import quappy as qp

rng = np.random.default_rng(3)
days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=98)})
days["weekend"] = days["day"].dt.day_of_week >= 5
days["tickets"] = rng.poisson(np.exp(4 + np.cumsum(rng.normal(0, 0.05, 98)) - 0.7 * days["weekend"]))
past = days[:84]
future = days[84:]

# Dates are times, so a later day is a forecast, and its interval widens with the distance.
model = """
    tickets ~ poisson(exp(a + level[day] + b*weekend))
    level[day] ~ random_walk(drift)
    a ~ normal(4, 1)
    b ~ normal(0, 1)
    drift ~ exponential(10)
"""
fit = qp.quap(model, past)
print(qp.precis(fit, depth=1).round(3))

forecast = qp.predict(fit, future).assign(happened=future["tickets"])
print(forecast.set_index(future["day"]).round(1))

# The days of one simulation belong together, so they can be added up.
fortnight = qp.sim(fit, future).sum(axis=1)
print(f"\nThe next fortnight: {fortnight.mean():.0f} tickets, 89% interval {qp.PI(fortnight)}")

ax = qp.plot_fit(fit, "day", by="weekend", xlim=(None, future["day"].max()))
ax.figure.savefig("forecast.png")
