"""Several factors or effects: crossed, nested, dyads and correlated slopes."""

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit

from benchmarks.calibration.simulation import Simulation, balanced, correlated, crossed, half_normal, lkj, unbalanced


def crossed_normal(rng: Generator) -> Simulation:
    text = """
        y ~ normal(a + u[plate] + v[sample], sigma)
        u[plate] ~ normal(0, tau_u)
        v[sample] ~ normal(0, tau_v)
        a ~ normal(0, 5)
        c(tau_u, tau_v, sigma) ~ exponential(1)
    """
    plate, sample = crossed(12, 5)
    tau_u, tau_v, sigma = rng.exponential(1, 3)
    a = rng.normal(0, 5)
    u = rng.normal(0, tau_u, 12)
    v = rng.normal(0, tau_v, 5)
    data = {"plate": plate, "sample": sample, "y": rng.normal(a + u[plate] + v[sample], sigma)}
    return Simulation(text, data, {"tau_u": tau_u, "tau_v": tau_v, "sigma": sigma, "a": a, "u": u, "v": v})


def crossed_sparse_binary(rng: Generator) -> Simulation:
    text = """
        right ~ bernoulli(p)
        logit(p) = a + tau_u*zu[pupil] + tau_v*zv[item]
        c(zu, zv) ~ normal(0, 1)
        a ~ normal(0, 2)
        c(tau_u, tau_v) ~ half_normal(2)
    """
    pupil = balanced(40, 4)
    item = rng.permutation(balanced(20, 8))
    tau_u, tau_v = half_normal(rng, 2, 2)
    a = rng.normal(0, 2)
    zu = rng.normal(size=40)
    zv = rng.normal(size=20)
    right = rng.binomial(1, expit(a + tau_u * zu[pupil] + tau_v * zv[item]))
    data = {"pupil": pupil, "item": item, "right": right}
    return Simulation(text, data, {"tau_u": tau_u, "tau_v": tau_v, "a": a, "zu": zu, "zv": zv})


def nested_centred(rng: Generator) -> Simulation:
    text = """
        y ~ normal(v[room], sigma)
        v[room] ~ normal(u[school], tau_v)
        u[school] ~ normal(a, tau_u)
        a ~ normal(0, 5)
        c(tau_u, tau_v, sigma) ~ exponential(1)
    """
    school = unbalanced(rng, 6, 3)
    room = unbalanced(rng, school.size, 4)
    tau_u, tau_v, sigma = rng.exponential(1, 3)
    a = rng.normal(0, 5)
    u = rng.normal(a, tau_u, 6)
    v = rng.normal(u[school], tau_v)
    data = {"school": school[room], "room": room, "y": rng.normal(v[room], sigma)}
    return Simulation(text, data, {"tau_u": tau_u, "tau_v": tau_v, "sigma": sigma, "a": a, "u": u, "v": v})


def nested_counts(rng: Generator) -> Simulation:
    text = """
        ticks ~ poisson(rate)
        log(rate) = a + u[site] + v[brood] + e[chick]
        u[site] ~ normal(0, tau_u)
        v[brood] ~ normal(0, tau_v)
        e[chick] ~ normal(0, tau_e)
        a ~ normal(0.5, 1)
        c(tau_u, tau_v, tau_e) ~ half_normal(0.8)
    """
    site = unbalanced(rng, 8, 2.5)
    brood = unbalanced(rng, site.size, 3)
    tau_u, tau_v, tau_e = half_normal(rng, 0.8, 3)
    a = rng.normal(0.5, 1)
    u = rng.normal(0, tau_u, 8)
    v = rng.normal(0, tau_v, site.size)
    e = rng.normal(0, tau_e, brood.size)
    ticks = rng.poisson(np.exp(a + u[site[brood]] + v[brood] + e))
    data = {"site": site[brood], "brood": brood, "chick": np.arange(brood.size), "ticks": ticks}
    return Simulation(text, data, {"tau_u": tau_u, "tau_v": tau_v, "tau_e": tau_e, "a": a, "u": u, "v": v, "e": e})


def paired_comparisons(rng: Generator) -> Simulation:
    text = """
        won ~ bernoulli(p)
        logit(p) = h + skill[home] - skill[away]
        skill ~ normal(0, tau)
        h ~ normal(0, 0.5)
        tau ~ exponential(1)
    """
    home, away = np.nonzero(~np.eye(10, dtype=bool))
    tau = rng.exponential(1)
    h = rng.normal(0, 0.5)
    skill = rng.normal(0, tau, 10)
    data = {"home": home, "away": away, "won": rng.binomial(1, expit(h + skill[home] - skill[away]))}
    return Simulation(text, data, {"tau": tau, "h": h, "skill": skill})


def social_relations(rng: Generator) -> Simulation:
    text = """
        gifts_AB ~ poisson(exp(a + give[A] + take[B] + d1[dyad]))
        gifts_BA ~ poisson(exp(a + give[B] + take[A] + d2[dyad]))
        c(give, take)[A] ~ multi_normal(0, Rho, tau)
        c(d1, d2)[dyad] ~ multi_normal(0, Rho_d, c(s, s))
        c(Rho, Rho_d) ~ lkj_corr(3)
        c(tau, s) ~ half_normal(0.8)
        a ~ normal(0.5, 1)
    """
    first, second = np.triu_indices(9, 1)
    tau = half_normal(rng, 0.8, 2)
    s = half_normal(rng, 0.8)
    rho = lkj(rng, 3, 2)
    rho_d = lkj(rng, 3, 2)
    a = rng.normal(0.5, 1)
    give, take = correlated(rng, rho, tau, 9)
    d1, d2 = correlated(rng, rho_d, [s, s], first.size)
    data = {
        "A": first,
        "B": second,
        "dyad": np.arange(first.size),
        "gifts_AB": rng.poisson(np.exp(a + give[first] + take[second] + d1)),
        "gifts_BA": rng.poisson(np.exp(a + give[second] + take[first] + d2)),
    }
    truth = {"tau": tau, "s": s, "Rho[1,2]": rho[0, 1], "Rho_d[1,2]": rho_d[0, 1], "a": a, "give": give, "d1": d1}
    return Simulation(text, data, truth)


def correlated_slopes(rng: Generator) -> Simulation:
    text = """
        y ~ normal(a[g] + b[g]*x, sigma)
        c(a, b)[g] ~ multi_normal(c(a_bar, b_bar), Rho, tau)
        c(a_bar, b_bar) ~ normal(0, 2)
        c(tau, sigma) ~ exponential(1)
        Rho ~ lkj_corr(2)
    """
    g, x = crossed(12, 5)
    tau = rng.exponential(1, 2)
    sigma = rng.exponential(1)
    rho = lkj(rng, 2, 2)
    a_bar, b_bar = rng.normal(0, 2, 2)
    a, b = correlated(rng, rho, tau, 12) + np.array([[a_bar], [b_bar]])
    data = {"g": g, "x": x, "y": rng.normal(a[g] + b[g] * x, sigma)}
    truth = {"tau": tau, "sigma": sigma, "Rho[1,2]": rho[0, 1], "a_bar": a_bar, "b_bar": b_bar, "a": a, "b": b}
    return Simulation(text, data, truth)


def three_correlated_binary(rng: Generator) -> Simulation:
    text = """
        y ~ bernoulli(p)
        logit(p) = a + u[g] + (b + v[g])*x + w[g]*treated
        c(u, v, w)[g] ~ multi_normal(0, Rho, tau)
        c(a, b) ~ normal(0, 1)
        tau ~ exponential(1)
        Rho ~ lkj_corr(2)
    """
    g = balanced(10, 16)
    x = rng.normal(size=g.size)
    treated = np.arange(g.size) % 2
    tau = rng.exponential(1, 3)
    rho = lkj(rng, 2, 3)
    a, b = rng.normal(size=2)
    u, v, w = correlated(rng, rho, tau, 10)
    y = rng.binomial(1, expit(a + u[g] + (b + v[g]) * x + w[g] * treated))
    truth = {"tau": tau, "Rho[1,2]": rho[0, 1], "Rho[2,3]": rho[1, 2], "a": a, "b": b, "u": u, "w": w}
    return Simulation(text, {"g": g, "x": x, "treated": treated, "y": y}, truth)


def slopes_with_group_predictor(rng: Generator) -> Simulation:
    text = """
        y ~ normal(a[county] + (b + tau_b*z[county])*floor, sigma)
        a[county] ~ normal(g0 + g1*uranium, tau_a)
        z ~ normal(0, 1)
        c(g0, g1, b) ~ normal(0, 1)
        c(tau_a, tau_b, sigma) ~ half_normal(1)
    """
    county = unbalanced(rng, 25, 4)
    uranium = rng.normal(size=25)
    floor = rng.binomial(1, 0.3, county.size)
    tau_a, tau_b, sigma = half_normal(rng, 1, 3)
    g0, g1, b = rng.normal(size=3)
    a = rng.normal(g0 + g1 * uranium, tau_a)
    z = rng.normal(size=25)
    y = rng.normal(a[county] + (b + tau_b * z[county]) * floor, sigma)
    data = {"county": county, "uranium": uranium[county], "floor": floor, "y": y}
    return Simulation(
        text, data, {"tau_a": tau_a, "tau_b": tau_b, "sigma": sigma, "g0": g0, "g1": g1, "b": b, "a": a, "z": z}
    )


def ordered_ratings(rng: Generator) -> Simulation:
    text = """
        rating ~ ordered_logistic(b*x + u[judge], cut)
        u[judge] ~ normal(0, tau)
        cut ~ normal(0, 1.5)
        b ~ normal(0, 1)
        tau ~ exponential(1)
    """
    judge = balanced(15, 6)
    x = rng.normal(size=judge.size)
    tau = rng.exponential(1)
    cut = np.sort(rng.normal(0, 1.5, 3))
    b = rng.normal()
    u = rng.normal(0, tau, 15)
    codes = np.searchsorted(cut, rng.logistic(b * x + u[judge]))
    data = {"judge": judge, "x": x, "rating": pd.Categorical.from_codes(codes, [1, 2, 3, 4], ordered=True)}
    return Simulation(text, data, {"tau": tau, "cut": cut, "b": b, "u": u})
