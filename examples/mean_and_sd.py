"""Estimate a mean and a standard deviation, then predict one more observation."""

import matplotlib.pyplot as plt
import numpy as np

import quappy as qp

# Simulated, so the answer is known: a mean of 20 hours and an sd of 4.
hours = np.random.default_rng(3).normal(20, 4, size=100)

model = """
    hours ~ normal(mu, sigma)
    mu ~ normal(15, 10)
    sigma ~ exponential(0.2)
"""
fit = qp.quap(model, {"hours": hours})
print(qp.precis(fit, interval="HPDI").round(2))

# More data would pin down mu, but the next customer would still vary by sigma.
next_customer = qp.sim(fit, n=10_000, seed=1)[:, 0]
prediction = qp.HPDI(next_customer)
print("\n89% HPDI of the next customer's hours:", prediction.round(1))

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
qp.dens({"the mean": qp.draws(fit, "mu"), "the next customer": next_customer}, ax=left).set_xlabel("hours")
qp.dens(fit, pars="sigma", prob=0.89, ax=right)
figure.savefig("mean_and_sd.png")
