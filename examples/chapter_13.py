"""Chapter 13: varying intercepts, and the shrinkage that they bring. Needs the book's data."""

import matplotlib.pyplot as plt
import numpy as np

import quappy as qp

tanks = qp.load_data("reedfrogs")
tanks["tank"] = np.arange(1, len(tanks) + 1)

survival = """
    surv ~ binomial(density, p)
    logit(p) = a[tank]
"""
separate = qp.quap(survival + "a[tank] ~ normal(0, 1.5)", tanks)

# Now the tanks' prior is learned from the tanks.
population = """
    a[tank] ~ normal(a_bar, sigma)
    a_bar ~ normal(0, 1.5)
    sigma ~ exponential(1)
"""
pooled = qp.quap(survival + population, tanks)
print(qp.precis(pooled, depth=1).round(2))

# Two more parameters, and yet a smaller penalty.
fits = {"separate": separate, "pooled": pooled}
penalties = {name: qp.WAIC(fit)["penalty"] for name, fit in fits.items()}
print(f"\nWAIC's penalty: {penalties['separate']:.1f} separate, {penalties['pooled']:.1f} pooled")

# With an effect for each row, WAIC flatters both. PSIS scores each tank as if it had not been seen.
ranking = qp.compare(fits, func=qp.PSIS)
print(ranking.round(1))

# A tank with few tadpoles says little for itself, so its estimate moves furthest towards the rest.
tanks["estimate"] = qp.link(pooled).mean(axis=0)
shrinkage = (tanks["estimate"] - tanks["propsurv"]).abs().groupby(tanks["density"]).mean()
print(f"\nMean distance from the raw proportion\n{shrinkage.round(3).to_string()}")

new_tank = qp.link(pooled, {"density": [25]}, groups={"tank": "new"}, n=10_000)[:, 0]
print("\nSurvival in a new tank, 89% interval:", qp.PI(new_tank).round(2))

figure, panels = plt.subplots(1, 3, figsize=(10, 4), sharey=True, layout="constrained")
for ax, (density, rows) in zip(panels, tanks.groupby("density"), strict=True):
    ax.axhline(qp.inv_logit(pooled.coef["a_bar"]), color="grey", linestyle="--", label="typical tank")
    ax.vlines(rows["tank"], rows["propsurv"], rows["estimate"], color="grey")
    ax.plot(rows["tank"], rows["propsurv"], "o", color="black", markersize=4, label="observed")
    ax.plot(rows["tank"], rows["estimate"], "o", markerfacecolor="none", label="estimated")
    ax.set(title=f"{density} tadpoles", xlabel="tank", xticks=rows["tank"][::3])
panels[0].set(ylabel="proportion that survive", ylim=(0, 1.04))
panels[0].legend(loc="lower left")
figure.savefig("chapter_13.png")

# Two kinds of group at once. The chimpanzees differ a great deal, and the days of the experiment hardly at all.
pulls = qp.load_data("chimpanzees")
chimps_model = """
    pulled_left ~ bernoulli(p)
    logit(p) = a[actor] + g[block] + b[prosoc_left, condition]
    b ~ normal(0, 0.5)
    a[actor] ~ normal(a_bar, sigma_actor)
    g[block] ~ normal(0, sigma_block)
    a_bar ~ normal(0, 1.5)
    c(sigma_actor, sigma_block) ~ exponential(1)
"""
chimps = qp.quap(chimps_model, pulls)
print(qp.precis(chimps, depth=1).round(2))
