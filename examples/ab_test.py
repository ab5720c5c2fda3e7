"""Does page B convert better than page A, and what does it cost to choose wrongly?"""

import numpy as np

import quappy as qp

visits = {"page": ["A", "B"], "visitors": [1210, 1185], "orders": [48, 66]}
model = """
    orders ~ binomial(visitors, rate[page])
    rate ~ beta(2, 38)
    lift = rate["B"]/rate["A"] - 1
"""
fit = qp.ulam(model, visits, ess=4000)
print(qp.precis(fit).round(3))

b_wins = qp.draws(fit, 'rate["B"] > rate["A"]').mean()
print(f"\nB is better with probability {b_wins:.2f}.")

# The expected loss of a choice is how far it falls short of the better page, averaged over the posterior.
rates = qp.draws(fit, "rate")
losses = 1000 * np.mean(rates.max(axis=1, keepdims=True) - rates, axis=0)
print(f"Orders lost in 1,000 visits: {losses[0]:.1f} by keeping A, and {losses[1]:.2f} by choosing B.")

qp.dens(fit, pars="lift", prob=0.89).figure.savefig("ab_test.png")
