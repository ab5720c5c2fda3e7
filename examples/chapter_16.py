"""Chapter 16: models whose shape comes from the science. Needs the book's data."""

import matplotlib.pyplot as plt
import numpy as np

import quappy as qp

# If a person is a cylinder, weight is k*pi*p^2*height^3, for a density k and a ratio p of radius to height.
# The data can tell only the product, so that is what we estimate. A second model frees the power, as a test.
people = qp.load_data("Howell1")
people["w"], people["h"] = people["weight"] / people["weight"].mean(), people["height"] / people["height"].mean()
common = """
    w ~ lognormal(mu, sigma)
    bulk ~ lognormal(0, 1)
    sigma ~ exponential(1)
"""
cylinder = qp.quap(common + "exp(mu) = bulk*h^3", people)
free = qp.quap(common + "exp(mu) = bulk*h^power; power ~ normal(3, 1)", people)
print(qp.coeftab({"cylinder": cylinder, "free power": free}).round(3))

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

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
qp.plot_fit(cylinder, "h", ax=left).set(xlabel="height, over its mean", ylabel="weight, over its mean")

# Bouts differ in length, so the picture is of the rate and not of the count.
ages = np.linspace(0, 16, 60)
rate = qp.link(cracking, {"age": ages}, var="rate")
right.scatter(bouts["age"], bouts["nuts_opened"] / bouts["seconds"], bouts["seconds"], "grey", alpha=0.5, linewidths=0)
right.plot(ages, rate.mean(axis=0))
qp.shade(qp.PI(rate), ages, ax=right).set(xlabel="age (years)", ylabel="nuts a second")
figure.savefig("chapter_16.png")
