"""Eight noisy estimates of what coaching adds to a test score, pooled as far as the data allows.

The table is Rubin's, as given in Gelman et al., Bayesian Data Analysis.
"""

import numpy as np
import pandas as pd

import quappy as qp

schools = pd.DataFrame(
    {
        "school": list("ABCDEFGH"),
        "effect": [28, 8, -3, 7, -1, 1, 18, 12],
        "se": [15, 10, 16, 11, 9, 11, 10, 18],
    }
)

separate = qp.quap("effect ~ normal(theta[school], se); theta[school] ~ flat()", schools)

# The prior's scale is itself a parameter, so quap integrates over theta instead of seeking a joint mode.
model = """
    effect ~ normal(theta[school], se)
    theta[school] ~ normal(mu, tau)
    mu ~ normal(0, 5)
    tau ~ half_cauchy(5)
"""
pooled = qp.quap(model, schools)
print(qp.precis(pooled).round(1))

for name, fit in {"separate": separate, "partly pooled": pooled}.items():
    is_best = qp.draws(fit, "theta").argmax(axis=1) == 0
    print(f"Chance that A is the best school, {name}: {np.mean(is_best):.0%}")

ax = qp.plot_coefs({"separate": separate, "partly pooled": pooled}, pars="theta")
ax.figure.savefig("eight_schools.png")
