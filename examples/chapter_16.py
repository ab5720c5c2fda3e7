"""Chapter 16: models whose shape comes from the science. Needs the book's data."""

import matplotlib.pyplot as plt
import numpy as np

import quappy as qp

# If a person is a cylinder, weight is k*pi*p^2*height^3, for a density k and a ratio p of radius to height.
# The data can tell only the product, so k and p lie along a curved ridge that no bell curve can follow.
people = qp.load_data("Howell1")
people["w"] = people["weight"] / people["weight"].mean()
people["h"] = people["height"] / people["height"].mean()
cylinder_model = """
    w ~ lognormal(log(k*pi*p^2*h^3), sigma)
    p ~ beta(2, 18)
    k ~ exponential(0.5)
    sigma ~ exponential(1)
    bulk = k*pi*p^2
"""
cylinder = qp.ulam(cylinder_model, people)
print(qp.precis(cylinder).round(3))

# Children pick a box that nobody (1), the majority (2) or a minority (3) chose. Their strategies are hidden.
strategies_model = """
    y ~ custom(log(p[1]*(y == 2) + p[2]*(y == 3) + p[3]*(y == 1) + p[4]/3 + p[5]*follows_first))
    follows_first = ifelse(majority_first == 1, y == 2, y == 3)
    p ~ dirichlet(4)
"""
strategies = qp.ulam(strategies_model, qp.load_data("Boxes"))

# A young chimpanzee's strength levels off with age, and its rate of opening nuts is a power of its strength.
nuts_model = """
    nuts_opened ~ poisson(seconds*rate)
    rate = phi*(1 - exp(-k*age/max(age)))^theta
    phi ~ lognormal(log(1), 0.1)
    k ~ lognormal(log(2), 0.25)
    theta ~ lognormal(log(5), 0.25)
"""
bouts = qp.load_data("Panda_nuts")
cracking = qp.quap(nuts_model, bouts)
print(qp.precis(cracking).round(2))

# Hares feed lynx, and lynx eat hares. We see only the pelts, which are an unknown share of each.
populations_model = """
    d(H)/d(Year) = H*(birth_H - death_H*L)
    d(L)/d(Year) = L*(birth_L*H - death_L)
    H(1900) = H0
    L(1900) = L0
    Hare ~ lognormal(log(trapped_H*H), sigma_H)
    Lynx ~ lognormal(log(trapped_L*L), sigma_L)
    c(birth_H, death_L) ~ half_normal(1, 0.5)
    c(death_H, birth_L) ~ half_normal(0.05, 0.05)
    c(H0, L0) ~ lognormal(log(10), 1)
    c(trapped_H, trapped_L) ~ beta(40, 200)
    c(sigma_H, sigma_L) ~ exponential(1)
"""
populations = qp.ulam(populations_model, qp.load_data("Lynx_Hare"))
print(qp.precis(populations).round(3))

figure, ((left, right), (boxes, pelts)) = plt.subplots(2, 2, figsize=(11, 8), layout="constrained")
names = ["the majority", "a minority", "nobody", "chance", "whoever was first"]
qp.plot_coefs(strategies, ax=boxes).set(yticklabels=names, xlabel="share of children who follow each")
qp.plot_fit(populations, "Year", var="Hare", xlim=(None, 1930), ax=pelts).set_ylabel("hare pelts (thousands)")
qp.plot_fit(cylinder, "h", ax=left).set(xlabel="height, over its mean", ylabel="weight, over its mean")

# Bouts differ in length, so the picture is of the rate and not of the count.
ages = np.linspace(0, 16, 60)
rate = qp.link(cracking, {"age": ages}, var="rate")
right.scatter(bouts["age"], bouts["nuts_opened"] / bouts["seconds"], bouts["seconds"], "grey", alpha=0.5, linewidths=0)
right.plot(ages, rate.mean(axis=0))
qp.shade(qp.PI(rate), ages, ax=right).set(xlabel="age (years)", ylabel="nuts a second")
figure.savefig("chapter_16.png")
