"""Chapter 11: binomial and Poisson regression. Needs the book's data."""

import matplotlib.pyplot as plt
import numpy as np

import quappy as qp

# Does a chimpanzee pull the lever that also feeds a partner? Mostly it pulls with its favourite hand.
pulls = qp.load_data("chimpanzees")
side = np.where(pulls["prosoc_left"] == 1, "left", "right")
pulls["treatment"] = side + np.where(pulls["condition"] == 1, "/partner", "/alone")
chimps_model = """
    pulled_left ~ bernoulli(p)
    logit(p) = a[actor] + b[treatment]
    a[actor] ~ normal(0, 1.5)
    b[treatment] ~ normal(0, 0.5)
"""
chimps = qp.quap(chimps_model, pulls)
print(qp.precis(chimps).round(2))

# Women were admitted less often overall, but not within departments: they applied to the harder ones.
admissions = qp.load_data("UCBadmit").rename(columns={"applicant.gender": "gender"})
common = """
    admit ~ binomial(applications, p)
    a[gender] ~ normal(0, 1.5)
    male_advantage = a["male"] - a["female"]
"""
overall = qp.quap(common + "logit(p) = a[gender]", admissions)
within = qp.quap(common + "logit(p) = a[gender] + d[dept]; d[dept] ~ normal(0, 1.5)", admissions)
print("\nOverall", qp.precis(overall, pars="male_advantage").round(2), sep="\n")
print("\nWithin departments", qp.precis(within, pars="male_advantage").round(2), sep="\n")

# Counts with no ceiling: the kinds of tool that an island society has.
tools_model = """
    total_tools ~ poisson(lambda)
    log(lambda) = a[contact] + b[contact]*standardize(log_population)
    a[contact] ~ normal(3, 0.5)
    b[contact] ~ normal(0, 0.2)
"""
islands = qp.load_data("Kline")
islands["log_population"] = np.log(islands["population"])
tools = qp.quap(tools_model, islands)
print("\nTools", qp.precis(tools).round(2), sep="\n")

# A model of how tools are gained and lost has no link, and predicts none where there are no people.
innovation_model = """
    total_tools ~ poisson(exp(a[contact])*population^b[contact]/g)
    a ~ normal(1, 1)
    c(b, g) ~ exponential(1)
"""
innovation = qp.ulam(innovation_model, islands)
print("\nInnovation and loss", qp.precis(innovation).round(2), sep="\n")

figure, panels = plt.subplots(2, 2, figsize=(11, 7.5), layout="constrained")
qp.plot_coefs(chimps, ax=panels[0, 0]).set_xlabel("log-odds of pulling left")
qp.plot_fit(tools, "log_population", by="contact", ax=panels[0, 1])
qp.plot_fit(overall, "gender", ax=panels[1, 0])
qp.plot_fit(within, "dept", by="gender", ax=panels[1, 1])
figure.savefig("chapter_11.png")
