"""Chapter 14, continued: an instrument, a network, distances and a family tree. Needs the book's data."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import quappy as qp

# Simulated: schooling does nothing for wages, but an unseen trait raises both. Birth season moves only schooling.
rng = np.random.default_rng(14)
trait = rng.normal(size=500)
season = rng.integers(1, 5, size=500)
people = pd.DataFrame({"season": season, "school": rng.normal(trait + season), "wage": rng.normal(trait)})
people = people.apply(qp.standardize)
priors = "a ~ normal(0, 0.2); b ~ normal(0, 0.5); sigma ~ exponential(1);"
instrument = """
    c(wage, school) ~ multi_normal(c(a + b*school, a_school + b_season*season), Rho, sigma)
    a_school ~ normal(0, 0.2)
    b_season ~ normal(0, 0.5)
    Rho ~ lkj_corr(2)
"""
wages = {
    "confounded": qp.quap(priors + "wage ~ normal(a + b*school, sigma)", people),
    "season as a control": qp.quap(
        priors + "wage ~ normal(a + b*school + g*season, sigma); g ~ normal(0, 0.5)", people
    ),
    "season as an instrument": qp.quap(priors + instrument, people),
}

# Gifts between households: who gives, who receives, and how far each pair returns what it gets.
gifts_model = """
    giftsAB ~ poisson(exp(a + give[hidA] + get[hidB] + ab[did]))
    giftsBA ~ poisson(exp(a + give[hidB] + get[hidA] + ba[did]))
    c(give, get)[hidA] ~ multi_normal(0, Rho_household, sigma_household)
    c(ab, ba)[did] ~ multi_normal(0, Rho_pair, c(sigma_pair, sigma_pair))
    a ~ normal(0, 1)
    Rho_household ~ lkj_corr(4)
    Rho_pair ~ lkj_corr(8)
    c(sigma_household, sigma_pair) ~ exponential(1)
"""
gifts = qp.quap(gifts_model, qp.load_data("kl_dyads"))
print(qp.precis(gifts, pars=["sigma_household", "Rho_household", "sigma_pair", "Rho_pair"]).round(2))

# Islands that are close share tools. The matrix of distances is matched to the societies by its labels.
tools_model = """
    total_tools ~ poisson(a*population^b/g*exp(k[culture]))
    k[culture] ~ multi_normal(0, cov_GPL2(distance, etasq, rhosq, 0.01))
    c(a, b, g) ~ exponential(1)
    etasq ~ exponential(2)
    rhosq ~ exponential(0.5)
"""
tools = qp.quap(tools_model, qp.load_data("Kline2"), constants={"distance": qp.load_data("islandsDistMatrix")})
print(qp.precis(tools, depth=1).round(2))

# Do primates in large groups have large brains? Related species are not independent evidence.
primates = qp.load_data("Primates301").dropna(subset=["group_size", "body", "brain"]).set_index("name")
primates = np.log(primates[["group_size", "body", "brain"]]).apply(qp.standardize)
shared, apart = (
    qp.load_data(name).loc[primates.index, primates.index]
    for name in ("Primates301_vcov_matrix", "Primates301_distance_matrix")
)
matrices = {"shared": shared / shared.max(axis=None), "apart": apart / apart.max(axis=None)}
brain = "mu = a + b_body*body + b_group*group_size; a ~ normal(0, 1); c(b_body, b_group) ~ normal(0, 0.5);"
covariances = {
    "independent": "brain ~ normal(mu, sqrt(variance)); variance ~ exponential(1)",
    "Brownian motion": "brain ~ multi_normal(mu, shared*variance); variance ~ exponential(1)",
    "Ornstein-Uhlenbeck": """
        brain ~ multi_normal(mu, cov_GPL1(apart, etasq, rhosq, 0.01))
        etasq ~ half_normal(1, 0.25)
        rhosq ~ half_normal(3, 0.25)
    """,
}
brains = {name: qp.quap(brain + text, primates, constants=matrices) for name, text in covariances.items()}

figure, panels = plt.subplots(2, 2, figsize=(12, 7), layout="constrained")
qp.plot_coefs(wages, pars="b", ax=panels[0, 0]).set_xlabel("effect of schooling on wages")
panels[0, 1].plot(*(qp.draws(gifts, effect, 1000).mean(axis=0) for effect in ("ab", "ba")), "o", markersize=3)
panels[0, 1].set(xlabel="a pair's effect, one way", ylabel="and the other")
distances = np.linspace(0, 6, 100)
draws = qp.extract_samples(tools, 50)
panels[1, 0].plot(
    distances, draws["etasq"].to_numpy() * np.exp(-np.outer(distances**2, draws["rhosq"])), "grey", lw=0.5
)
panels[1, 0].set(xlabel="thousands of km", ylabel="covariance, in 50 draws")
qp.plot_coefs(brains, pars="b_group", ax=panels[1, 1]).set_xlabel("effect of group size on brain size")
figure.savefig("chapter_14_covariance.png")
