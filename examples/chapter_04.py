"""Chapter 4: a line, a parabola and a spline. Needs the book's data."""

import matplotlib.pyplot as plt
import numpy as np

import quappy as qp

people = qp.load_data("Howell1")
adults = people[people["age"] >= 18]

# mean(weight) is frozen when the model is fitted, so new rows are centred as these were.
line_model = """
    height ~ normal(mu, sigma)
    mu = a + b*(weight - mean(weight))
    a ~ normal(178, 20)
    b ~ lognormal(0, 1)
    sigma ~ uniform(0, 50)
"""
line = qp.quap(line_model, adults)
print(qp.precis(line).round(2))
print(qp.predict(line, {"weight": [40, 50, 60]}).round(1))

# With the children back in, a line will not do.
parabola_model = """
    height ~ normal(mu, sigma)
    mu = a + b1*w + b2*w^2
    w = standardize(weight)
    a ~ normal(178, 20)
    b1 ~ lognormal(0, 1)
    b2 ~ normal(0, 1)
    sigma ~ uniform(0, 50)
"""
parabola = qp.quap(parabola_model, people)
print(qp.precis(parabola).round(2))

# The day of the year on which the cherry trees flowered. Many years have no record.
spline_model = """
    doy ~ normal(mu, sigma)
    mu = a + bspline(year, knots=15) @ w
    a ~ normal(100, 10)
    w ~ normal(0, 10)
    sigma ~ exponential(1)
"""
spline = qp.quap(spline_model, qp.load_data("cherry_blossoms"), missing="drop")
print(qp.precis(spline, depth=1).round(2))

figure, panels = plt.subplot_mosaic("ABC;DDD", figsize=(11, 7), layout="constrained")
weights = np.array([30, 65])
prior_lines = qp.link(qp.prior(line), {"weight": weights}, n=60)
panels["A"].plot(weights, prior_lines.T, color="grey", alpha=0.4, linewidth=1)
panels["A"].set(xlabel="weight", ylabel="height", title="Lines from the prior")
qp.plot_fit(line, "weight", ax=panels["B"]).set_title("Adults")
qp.plot_fit(parabola, "weight", ax=panels["C"]).set_title("All ages")
qp.plot_fit(spline, "year", ax=panels["D"]).set(ylabel="day of the year", title="Cherry blossom")
figure.savefig("chapter_04.png")
