"""How many failed logins does it take before an attack is more likely than not?

The counts are from BDA-Cyber, chapter 4.
"""

import pandas as pd

import quappy as qp

logins = pd.DataFrame(
    {
        "attempts": [1, 3, 5, 10, 20],
        "accounts": [200, 150, 80, 40, 15],
        "attacks": [2, 8, 18, 25, 14],
    }
)

# ld50 is the number of attempts at which p is one half.
model = """
    attacks ~ binomial(accounts, p)
    logit(p) = a + b*attempts
    c(a, b) ~ normal(0, 10)
    ld50 = -a/b
"""
fit = qp.quap(model, logins)
print(qp.precis(fit).round(2))

ax = qp.plot_fit(fit, "attempts")
ax.figure.savefig("quickstart.png")
print("\nSaved quickstart.png")
