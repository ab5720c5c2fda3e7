"""Chapter 12: extra variation, extra zeros and ordered categories. Needs the book's data."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import quappy as qp

# A beta-binomial gives each row its own rate, so departments that the model is not told of cannot mislead it.
admissions = qp.load_data("UCBadmit").rename(columns={"applicant.gender": "gender"})
admissions.index = pd.Index(admissions["dept"] + " " + admissions["gender"], name="department and gender")
varied_model = """
    admit ~ beta_binomial(applications, p, theta)
    logit(p) = a[gender]
    a[gender] ~ normal(0, 1.5)
    theta = 2 + exp(log_phi)
    log_phi ~ normal(0, 1)
    male_advantage = a["male"] - a["female"]
"""
varied = qp.refine(qp.quap(varied_model, admissions))  # Twelve rows leave the posterior skewed.
print(qp.precis(varied).round(2))

# Simulated: a workshop is shut on a fifth of days, and on the others finishes one piece on average.
rng = np.random.default_rng(12)
pieces = rng.poisson(1, size=1000) * (rng.random(1000) > 0.2)
zeros_model = """
    pieces ~ zero_inflated_poisson(shut, rate)
    logit(shut) = a_shut
    log(rate) = a_rate
    a_shut ~ normal(-1.5, 1)
    a_rate ~ normal(1, 0.5)
"""
zeros = qp.quap(zeros_model, {"pieces": pieces})
print(qp.precis(zeros, pars=["shut", "rate"]).round(2))

# How permissible is an act, from 1 to 7? Intent lowers the rating most when there is also physical contact.
ratings_model = """
    response ~ ordered_logistic(phi, cutpoints)
    phi = bA*action + bC*contact + (bI + bIA*action + bIC*contact)*intention
    c(bA, bC, bI, bIA, bIC) ~ normal(0, 0.5)
    cutpoints ~ normal(0, 1.5)
"""
ratings = qp.quap(ratings_model, qp.load_data("Trolley"))
print(qp.precis(ratings).round(2))
stories = qp.sim(ratings, {"action": 0, "contact": 1, "intention": [0, 1]}, n=5000, seed=1)

figure, panels = plt.subplots(2, 2, figsize=(12, 7.5), layout="constrained")
qp.postcheck(varied, ax=panels[0, 0])
qp.simplehist({"observed": pieces, "simulated": qp.sim(zeros, seed=1)}, ax=panels[0, 1]).set_xlabel("pieces in a day")
qp.plot_coefs(ratings, depth=1, ax=panels[1, 0])
qp.simplehist({"not intended": stories[:, 0], "intended": stories[:, 1]}, ax=panels[1, 1])
panels[1, 1].set_xlabel("predicted rating of a story with contact")
figure.savefig("chapter_12.png")
