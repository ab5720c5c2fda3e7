"""A straight line: the joint posterior with `pairs`, and a ribbon built by hand from `link`."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import quappy as qp

# Simulated: each degree adds 3 to the day's sales.
rng = np.random.default_rng(2)
days = pd.DataFrame({"temperature": rng.uniform(10, 32, size=60)})
days["sales"] = rng.normal(20 + 3 * days["temperature"], 8)

model = """
    sales ~ normal(mu, sigma)
    mu = a + b*temperature
    a ~ normal(0, 50)
    b ~ normal(0, 10)
    sigma ~ exponential(0.1)
"""
fit = qp.quap(model, days)
print(qp.precis(fit).round(2))

# a is the sales at 0 degrees, far from the data, so a steeper line must start lower.
qp.pairs(fit).savefig("regression_pairs.png")

temperatures = np.linspace(8, 34, 50)
mu = qp.link(fit, {"temperature": temperatures})

figure, ax = plt.subplots(figsize=(6.4, 4.2), layout="constrained")
ax.plot(days["temperature"], days["sales"], "o", color="grey", markersize=4)
ax.plot(temperatures, mu.mean(axis=0))
qp.shade(qp.PI(mu), temperatures)
ax.set(xlabel="temperature (°C)", ylabel="sales", title="Mean sales, with its 89% interval")
figure.savefig("regression.png")
