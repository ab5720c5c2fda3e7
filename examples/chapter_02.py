"""Chapter 2: one proportion, by grid and by quadratic approximation.

A tossed globe lands on water 6 times in 9 (McElreath, Statistical Rethinking). How much of it is water?
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import quappy as qp

model = """
    water ~ binomial(tosses, p)
    p ~ uniform(0, 1)
"""
data = {"water": 6, "tosses": 9}

coarse = qp.grid(model, data, axes={"p": np.linspace(0, 1, 6)})
print(coarse.table.round(3))

fit = qp.quap(model, data)
print(qp.precis(fit).round(2))

# The exact posterior is a beta distribution, so we can watch the bell curve close in on it as tosses add up.
p = np.linspace(0, 1, 200)
figure, panels = plt.subplots(1, 3, figsize=(10, 3.4), sharey=True, layout="constrained")
for ax, times in zip(panels, [1, 2, 4], strict=True):
    water, land = 6 * times, 3 * times
    ax.plot(p, stats.beta(water + 1, land + 1).pdf(p), label="exact")
    qp.dens(fit.refit({"water": water, "tosses": water + land}), label="quadratic", ax=ax)
    ax.set_title(f"{water} in {water + land}")
figure.savefig("chapter_02.png")
