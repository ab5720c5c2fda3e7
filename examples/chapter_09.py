"""Chapter 9: sampling the posterior itself, and reading the chains. Needs the book's data."""

import numpy as np
import pandas as pd

import quappy as qp

rugged = qp.load_data("rugged").dropna(subset="rgdppc_2000")
log_gdp = np.log(rugged["rgdppc_2000"])
nations = pd.DataFrame(
    {
        "income": log_gdp / log_gdp.mean(),
        "ruggedness": rugged["rugged"] / rugged["rugged"].max(),
        "region": np.where(rugged["cont_africa"] == 1, "Africa", "elsewhere"),
    }
)

# ulam takes the text that quap takes. With this much data, the bell curve was already close.
model = """
    income ~ normal(a[region] + b[region]*(ruggedness - 0.215), sigma)
    a ~ normal(1, 0.1)
    b ~ normal(0, 0.3)
    sigma ~ exponential(1)
"""
fits = {"quap": qp.quap(model, nations), "ulam": qp.ulam(model, nations)}
print(qp.coeftab(fits).round(3))

# Two observations cannot tame flat priors: the posterior reaches into the thousands. Weak priors are enough.
two = {"y": [-1, 1]}
wild = qp.ulam("y ~ normal(alpha, sigma); alpha ~ normal(0, 1000); sigma ~ exponential(0.0001)", two)
tame = qp.ulam("y ~ normal(alpha, sigma); alpha ~ normal(1, 10); sigma ~ exponential(1)", two)
print("\nFlat priors", qp.precis(wild).round(2), "\nWeak priors", qp.precis(tame).round(2), sep="\n")

# Only the sum of a1 and a2 is known. Each of them is as wide as its prior allows.
y = np.random.default_rng(9).normal(size=100)
sum_model = "y ~ normal(a1 + a2, sigma); c(a1, a2) ~ normal(0, width); sigma ~ exponential(1); total = a1 + a2"
sums = {width: qp.ulam(sum_model, {"y": y, "width": width}) for width in (1000, 10)}
for width, fit in sums.items():
    print(f"\nPriors with an sd of {width}", qp.precis(fit).round(2), sep="\n")

# ulam runs Markov chains only where importance sampling will not do, as in this funnel. It needs no data.
funnel = qp.ulam("v ~ normal(0, 3); x ~ normal(0, exp(v))", {})
print(f"\nThe funnel, by the method {funnel.method!r}", qp.precis(funnel, pars="v").round(2), sep="\n")
qp.traceplot(funnel, pars="v").savefig("chapter_09.png")
qp.trankplot(funnel).savefig("chapter_09_ranks.png")
