"""Chapter 6: three ways in which one more predictor makes a model worse. All the data is simulated."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import quappy as qp

rng = np.random.default_rng(6)

# 1. Two predictors that say the same thing. Only the sum of their slopes is known.
height = rng.normal(10, 2, size=100)
leg = height * rng.uniform(0.4, 0.5, size=100)
people = {"height": height, "left": rng.normal(leg, 0.02), "right": rng.normal(leg, 0.02)}
legs_model = """
    height ~ normal(a + b_left*left + b_right*right, sigma)
    a ~ normal(10, 100)
    c(b_left, b_right) ~ normal(2, 10)
    sigma ~ exponential(1)
    b_sum = b_left + b_right
"""
legs = qp.quap(legs_model, people)
print(qp.precis(legs).round(2))
qp.pairs(legs, pars=["b_left", "b_right", "b_sum"]).savefig("chapter_06_legs.png")

# 2. A consequence of the treatment. It works by preventing fungus, so given the fungus it seems to do nothing.
plants = pd.DataFrame({"before": rng.normal(10, 2, size=200), "treated": np.repeat([0, 1], 100)})
plants["fungus"] = rng.binomial(1, 0.5 - 0.4 * plants["treated"])
plants["after"] = plants["before"] + rng.normal(5 - 3 * plants["fungus"])
growth = """
    after ~ normal(before*p, sigma)
    a ~ lognormal(0, 0.2)
    b_treated ~ normal(0, 0.5)
    sigma ~ exponential(1)
"""
treatment = {
    "right: treatment alone": qp.quap(growth + "p = a + b_treated*treated", plants),
    "with fungus": qp.quap(growth + "p = a + b_treated*treated + b_fungus*fungus; b_fungus ~ normal(0, 0.5)", plants),
}
print(qp.coeftab(treatment).round(2))

# 3. A collider. Grandparents have no direct effect here, but parents and children share an unseen neighbourhood.
neighbourhood = rng.choice([-2, 2], size=200)
families = pd.DataFrame({"grandparent": rng.normal(size=200)})
families["parent"] = rng.normal(families["grandparent"] + neighbourhood)
families["child"] = rng.normal(families["parent"] + neighbourhood)
schooling = """
    c(a, b_parent, b_grandparent) ~ normal(0, 1)
    sigma ~ exponential(1)
    family = a + b_parent*parent + b_grandparent*grandparent
"""
collider = {
    "right: with neighbourhood": qp.quap(
        schooling + "child ~ normal(family + b_area*area, sigma); b_area ~ normal(0, 1)",
        families.assign(area=neighbourhood),
    ),
    "without": qp.quap(schooling + "child ~ normal(family, sigma)", families),
}
print(qp.coeftab(collider).round(2))

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3), layout="constrained")
qp.plot_coefs(treatment, pars=["b_treated", "b_fungus"], ax=left)
qp.plot_coefs(collider, pars=["b_parent", "b_grandparent"], ax=right)
figure.savefig("chapter_06.png")
