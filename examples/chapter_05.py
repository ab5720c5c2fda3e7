"""Chapter 5: a spurious association, a masked one, and categories. Needs the book's data."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import quappy as qp

waffles = qp.load_data("WaffleDivorce")
states = pd.DataFrame(
    {
        "divorce": qp.standardize(waffles["Divorce"]),
        "marriage": qp.standardize(waffles["Marriage"]),
        "age": qp.standardize(waffles["MedianAgeMarriage"]),
    }
)

# A model is text, so related models can share their common lines.
common = """
    divorce ~ normal(mu, sigma)
    a ~ normal(0, 0.2)
    sigma ~ exponential(1)
"""
both = common + "mu = a + bM*marriage + bA*age; c(bM, bA) ~ normal(0, 0.5)"
fits = {
    "age": qp.quap(common + "mu = a + bA*age; bA ~ normal(0, 0.5)", states),
    "marriage": qp.quap(common + "mu = a + bM*marriage; bM ~ normal(0, 0.5)", states),
    "both": qp.quap(both, states),
}
# The marriage rate predicts divorce only for as long as we do not know the age at marriage.
print(qp.coeftab(fits).round(2))

# To set the age by decree, let it move the marriage rate too. sim fills in the column that we leave out.
marriage_model = """
    marriage ~ normal(aM + bAM*age, sigma_M)
    aM ~ normal(0, 0.2)
    bAM ~ normal(0, 0.5)
    sigma_M ~ exponential(1)
"""
system = qp.quap(both + marriage_model, states)
ages = np.linspace(-2, 2, 30)
divorce = qp.sim(system, {"age": ages}, var="divorce", n=4000, seed=1)
total_effect = qp.draws(system, "bA + bM*bAM")
print(f"\nTotal effect of one sd of age: {total_effect.mean():.2f}, 89% interval {qp.PI(total_effect).round(2)}\n")

# Brain and body size rise together but pull milk energy opposite ways, so each hides the other.
milk = qp.load_data("milk")
milk["energy"] = qp.standardize(milk["kcal.per.g"])
milk["neocortex"] = qp.standardize(milk["neocortex.perc"])
milk["log_mass"] = qp.standardize(np.log(milk["mass"]))
masked_model = """
    energy ~ normal(mu, sigma)
    mu = a + bN*neocortex + bM*log_mass
    a ~ normal(0, 0.2)
    c(bN, bM) ~ normal(0, 0.5)
    sigma ~ exponential(1)
"""
masked = qp.quap(masked_model, milk, missing="drop")
print(qp.precis(masked).round(2))

# A column of words indexes a parameter as it stands.
clades = qp.quap("energy ~ normal(a[clade], sigma); a ~ normal(0, 0.5); sigma ~ exponential(1)", milk)
print(qp.precis(clades).round(2))

figure, panels = plt.subplots(2, 2, figsize=(10, 7), layout="constrained")
qp.plot_coefs(fits, pars=["bA", "bM"], ax=panels[0, 0])
panels[0, 1].plot(ages, divorce.mean(axis=0))
qp.shade(qp.PI(divorce), ages, ax=panels[0, 1]).set(xlabel="age, set by decree (sds)", ylabel="divorce (sds)")
qp.plot_fit(masked, "neocortex", ax=panels[1, 0])
qp.plot_coefs(clades, pars="a", ax=panels[1, 1])
figure.savefig("chapter_05.png")
