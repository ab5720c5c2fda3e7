"""Chapter 8: interactions, where one predictor's slope depends on another. Needs the book's data."""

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

# A prior on a bare name covers all of its elements, so the three models can share these lines.
common = """
    income ~ normal(mu, sigma)
    r = ruggedness - 0.215
    a ~ normal(1, 0.1)
    b ~ normal(0, 0.3)
    sigma ~ exponential(1)
"""
fits = {
    "one line": qp.quap(common + "mu = a + b*r", nations),
    "two intercepts": qp.quap(common + "mu = a[region] + b*r", nations),
    "two slopes": qp.quap(common + "mu = a[region] + b[region]*r", nations),
}
ranking = qp.compare(fits, n=4000)
print(ranking.round(1))
print(qp.precis(fits["two slopes"]).round(2))

gap = qp.draws(fits["two slopes"], 'b["Africa"] - b["elsewhere"]')
print(f"\nThe slopes differ by {gap.mean():.2f}, 89% interval {qp.PI(gap).round(2)}\n")

ax = qp.plot_fit(fits["two slopes"], "ruggedness", by="region")
ax.set_ylabel("log GDP, over its mean")
ax.figure.savefig("chapter_08.png")

# Two numbers can interact too: water helps a tulip only as far as it has light.
tulips_model = """
    blooms/max(blooms) ~ normal(mu, sigma)
    mu = a + bw*w + bs*s + bws*w*s
    w = water - mean(water)
    s = shade - mean(shade)
    a ~ normal(0.5, 0.25)
    c(bw, bs, bws) ~ normal(0, 0.25)
    sigma ~ exponential(1)
"""
tulips = qp.quap(tulips_model, qp.load_data("tulips"))
print(qp.precis(tulips).round(2))
qp.plot_fit(tulips, "water", by="shade").figure.savefig("chapter_08_tulips.png")
