"""Chapter 15: measurement error and missing values. Needs the book's data."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import quappy as qp

# A small state's divorce rate is measured badly. Its true rate is a parameter, and the record is a reading of that.
waffles = qp.load_data("WaffleDivorce")
states = pd.DataFrame(
    {
        "state": waffles["Loc"],
        "divorce": qp.standardize(waffles["Divorce"]),
        "divorce_se": waffles["Divorce.SE"] / waffles["Divorce"].std(),
        "marriage": qp.standardize(waffles["Marriage"]),
        "marriage_se": waffles["Marriage.SE"] / waffles["Marriage"].std(),
        "age": qp.standardize(waffles["MedianAgeMarriage"]),
    }
)
common = """
    divorce ~ normal(true_divorce[state], divorce_se)
    a ~ normal(0, 0.2)
    c(bA, bM) ~ normal(0, 0.5)
    sigma ~ exponential(1)
"""
in_outcome = qp.quap(common + "true_divorce[state] ~ normal(a + bA*age + bM*marriage, sigma)", states)
noisy_predictor = """
    true_divorce[state] ~ normal(a + bA*age + bM*true_marriage[state], sigma)
    marriage ~ normal(true_marriage[state], marriage_se)
    true_marriage ~ normal(0, 1)
"""
in_both = qp.quap(common + noisy_predictor, states)
print("Error in divorce", qp.precis(in_outcome, depth=1).round(2), sep="\n")
print("\nAnd in marriage", qp.precis(in_both, depth=1).round(2), sep="\n")

# Twelve of 29 species have no record of their neocortex. Give that column a likelihood, and its gaps are imputed.
milk = qp.load_data("milk").set_index("species")
species = pd.DataFrame(
    {
        "energy": qp.standardize(milk["kcal.per.g"]),
        "neocortex": qp.standardize(milk["neocortex.perc"]),
        "mass": qp.standardize(np.log(milk["mass"])),
    }
)
energy = """
    energy ~ normal(a + bN*neocortex + bM*mass, sigma)
    c(a, bN, bM) ~ normal(0, 0.5)
    sigma ~ exponential(1)
"""
alone = "neocortex ~ normal(nu, tau); nu ~ normal(0, 0.5); tau ~ exponential(1)"
with_mass = """
    c(mass, neocortex) ~ multi_normal(c(mu_mass, nu), Rho, tau)
    c(mu_mass, nu) ~ normal(0, 0.5)
    Rho ~ lkj_corr(2)
    tau ~ exponential(1)
"""
milks = {
    "complete rows": qp.quap(energy + alone, species, missing="drop"),
    "imputed": qp.ulam(energy + alone, species, missing="impute"),
    "imputed from mass": qp.ulam(energy + with_mass, species, missing="impute"),
}

# Simulated: birds sing less near a cat, and at a fifth of the houses nobody knows if there is one.
rng = np.random.default_rng(15)
cat = rng.binomial(1, 0.5, size=200)
houses = pd.DataFrame({"notes": rng.poisson(np.where(cat, 2, 5)), "cat": np.where(rng.random(200) < 0.2, np.nan, cat)})
song_model = """
    notes ~ poisson(exp(a + b*cat))
    cat ~ bernoulli(k)
    a ~ normal(0, 1)
    b ~ normal(0, 0.5)
    k ~ beta(2, 2)
"""
song = qp.quap(song_model, houses, missing="impute")
print("\nCats", qp.precis(song, depth=1).round(2), sep="\n")
unknown = houses[houses["cat"].isna()].assign(chance=qp.draws(song, "cat_impute").mean(axis=0))

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
estimates = qp.extract_samples(in_outcome, pars=[f"true_divorce[{state}]" for state in states["state"]]).mean()
left.vlines(states["age"], states["divorce"], estimates, color="grey", linewidth=1)
left.plot(states["age"], states["divorce"], "o", color="black", markersize=4, label="recorded")
left.plot(states["age"], estimates, "o", markerfacecolor="none", label="estimated")
left.set(xlabel="age at marriage (sds)", ylabel="divorce rate (sds)")
left.legend()
qp.plot_coefs(milks, pars=["bN", "bM"], ax=middle)
right.plot(unknown["notes"], unknown["chance"], "o")
right.set(xlabel="notes sung", ylabel="chance of a cat, where unknown", ylim=(0, 1))
figure.savefig("chapter_15.png")
