"""Chapter 14: varying slopes that are correlated with the intercepts. Needs the book's data."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import quappy as qp

# Twenty simulated cafes. Where the morning queue is long, it shortens more in the afternoon: a correlation of -0.7.
rng = np.random.default_rng(14)
sds, correlation = np.array([1, 0.5]), np.array([[1, -0.7], [-0.7, 1]])
truth = rng.multivariate_normal([3.5, -1], correlation * np.outer(sds, sds), size=20, method="cholesky")
visits = pd.DataFrame({"cafe": np.repeat(np.arange(20), 10), "afternoon": np.tile([0, 1], 100)})
morning, change = truth[visits["cafe"]].T
visits["wait"] = rng.normal(morning + change * visits["afternoon"], 0.5)

model = """
    wait ~ normal(mu, sigma)
    mu = a[cafe] + b[cafe]*afternoon
    c(a, b)[cafe] ~ multi_normal(c(a_bar, b_bar), Rho, tau)
    a_bar ~ normal(5, 2)
    b_bar ~ normal(-1, 0.5)
    tau ~ exponential(1)
    sigma ~ exponential(1)
    Rho ~ lkj_corr(2)
"""
fit = qp.quap(model, visits)
print(qp.precis(fit, pars=["a_bar", "b_bar", "tau", "Rho", "sigma"]).round(2))

# Each cafe's own averages, against estimates that borrow from the other cafes.
averages = visits.pivot_table("wait", "cafe", "afternoon").to_numpy()
raw = np.column_stack([averages[:, 0], averages[:, 1] - averages[:, 0]])
pooled = np.column_stack([qp.draws(fit, "a").mean(axis=0), qp.draws(fit, "b").mean(axis=0)])
errors = {name: np.abs(estimate - truth).mean() for name, estimate in {"raw": raw, "pooled": pooled}.items()}
print(f"\nMean error in minutes: raw {errors['raw']:.2f}, pooled {errors['pooled']:.2f}")

# Each chimpanzee, and each day, has its own response to each of four treatments. Those are correlated too.
pulls = qp.load_data("chimpanzees")
pulls["treatment"] = 1 + pulls["prosoc_left"] + 2 * pulls["condition"]
chimps_model = """
    pulled_left ~ bernoulli(p)
    logit(p) = g[treatment] + alpha[actor, treatment] + beta[block, treatment]
    alpha[actor, treatment] ~ multi_normal(0, Rho_actor, sigma_actor)
    beta[block, treatment] ~ multi_normal(0, Rho_block, sigma_block)
    g ~ normal(0, 1)
    c(sigma_actor, sigma_block) ~ exponential(1)
    c(Rho_actor, Rho_block) ~ lkj_corr(4)
"""
chimps = qp.quap(chimps_model, pulls)
print(qp.precis(chimps, pars=["sigma_actor", "sigma_block"]).round(2))

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
left.plot([raw[:, 0], pooled[:, 0]], [raw[:, 1], pooled[:, 1]], color="grey", linewidth=1)
left.plot(*raw.T, "o", color="black", markersize=4, label="each cafe alone")
left.plot(*pooled.T, "o", markerfacecolor="none", label="partly pooled")
left.set(xlabel="morning wait (minutes)", ylabel="change in the afternoon")
left.legend()
qp.dens({"posterior": fit, "prior": qp.prior(fit)}, pars="Rho", ax=right)
figure.savefig("chapter_14.png")
