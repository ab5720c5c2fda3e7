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
    theta = 2 + phi
    phi ~ exponential(1)
    male_advantage = a["male"] - a["female"]
"""
varied = qp.ulam(varied_model, admissions)  # Twelve rows leave the posterior skewed.
print(qp.precis(varied).round(2))

# A gamma-Poisson does the same for counts, so that Hawaii alone no longer sets the trend.
tools_model = """
    total_tools ~ gamma_poisson(exp(a[contact])*population^b[contact]/g, phi)
    a ~ normal(1, 1)
    c(b, g, phi) ~ exponential(1)
"""
tools = qp.ulam(tools_model, qp.load_data("Kline"))
print(qp.precis(tools).round(2))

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
trolley = qp.load_data("Trolley")
ratings = qp.quap(ratings_model, trolley)
print(qp.precis(ratings).round(2))
stories = qp.sim(ratings, {"action": 0, "contact": 1, "intention": [0, 1]}, n=5000, seed=1)

# Education is ordered too. Each step up takes its own share of the whole effect, and the shares sum to 1.
steps = ["Elementary School", "Middle School", "Some High School", "High School Graduate", "Some College"]
steps += ["Bachelor's Degree", "Master's Degree", "Graduate Degree"]
trolley["edu"] = pd.Categorical(trolley["edu"], steps, ordered=True)
education_model = """
    response ~ weighted(ordered_logistic(phi, cutpoints), count)
    phi = bE*monotonic(edu, delta) + bA*action + bI*intention + bC*contact
    c(bE, bA, bI, bC) ~ normal(0, 1)
    delta ~ dirichlet(2)
    cutpoints ~ normal(0, 1.5)
"""
# Rows that are alike can be counted, which makes 9,930 of them a few hundred.
tallies = trolley.value_counts(["response", "edu", "action", "intention", "contact"]).reset_index()
education = qp.ulam(education_model, tallies)
print(qp.precis(education, pars=["bE", "delta"]).round(2))

figure, panels = plt.subplots(3, 2, figsize=(12, 11), layout="constrained")
qp.postcheck(varied, ax=panels[0, 0])
qp.simplehist({"observed": pieces, "simulated": qp.sim(zeros, seed=1)}, ax=panels[0, 1]).set_xlabel("pieces in a day")
qp.plot_coefs(ratings, depth=1, ax=panels[1, 0])
qp.simplehist({"not intended": stories[:, 0], "intended": stories[:, 1]}, ax=panels[1, 1])
panels[1, 1].set_xlabel("predicted rating of a story with contact")
qp.plot_fit(ratings, "intention", kind="cumulative", ax=panels[2, 0])
qp.plot_coefs(education, pars="delta", ax=panels[2, 1]).set_yticklabels(steps[1:])
figure.savefig("chapter_12.png")
