"""Run every example, and hold its numbers against published ones, closed forms, or the truth that it simulated.

The book's numbers are those of R's rethinking. Those of sampled and multilevel models are from at least 20,000
draws of NumPyro's NUTS.
"""

import importlib.util
import os
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose
from scipy import stats

import quappy as qp

EXAMPLES = Path(__file__).parents[1] / "examples"
pytestmark = pytest.mark.filterwarnings("error::UserWarning")
slow = pytest.mark.skipif(
    not os.environ.get("QUAPPY_SLOW"), reason="samples for ten seconds or more: set QUAPPY_SLOW=1"
)


@pytest.fixture
def run(book_data, tmp_path, monkeypatch, capsys):
    """A function from an example's name to its variables."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(qp, "load_data", book_data)

    def run_example(name):
        variables = runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        assert capsys.readouterr().out
        assert plt.imread(f"{name}.png").std() > 0
        return variables

    yield run_example
    plt.close("all")


def assert_means(fit, expected, tolerance=0.002):
    assert_allclose(qp.precis(fit, pars=list(expected))["mean"], list(expected.values()), atol=tolerance)


def assert_close(fit, expected):
    """To a long run of another sampler: the promised 0.2 sd, and a little for that run's rounding."""
    table = qp.precis(fit, pars=list(expected))
    assert_allclose((table["mean"] - list(expected.values())) / table["sd"], 0, atol=0.25)


def assert_recovers(fit, truth):
    table = qp.precis(fit, pars=list(truth))
    assert_allclose((table["mean"] - list(truth.values())) / table["sd"], 0, atol=2.5)


def test_every_example_is_tested_and_indexed_with_its_data():
    index = (EXAMPLES / "README.md").read_text(encoding="utf-8").splitlines()
    for path in EXAMPLES.glob("*.py"):
        assert f"test_{path.stem}" in globals()
        (row,) = [line for line in index if line.startswith(f"| [{path.name}]")]
        assert all(name in row for name in re.findall(r'load_data\("(\w+)"\)', path.read_text(encoding="utf-8")))


def test_quickstart(run):
    fit = run("quickstart")["fit"]
    assert_means(fit, {"a": -4.073, "b": 0.463})
    assert_means(fit, {"ld50": 8.835}, 0.05)


def test_mean_and_sd(run):
    example = run("mean_and_sd")
    hours = example["hours"]
    assert_means(example["fit"], {"mu": hours.mean(), "sigma": hours.std()}, 0.03)
    assert_allclose(example["prediction"], stats.norm(hours.mean(), hours.std()).interval(0.89), atol=0.5)


def test_regression(run):
    example = run("regression")
    assert_recovers(example["fit"], {"a": 20, "b": 3, "sigma": 8})
    least_squares = np.polyfit(example["days"]["temperature"], example["days"]["sales"], 1)
    assert_allclose(example["mu"].mean(axis=0), np.polyval(least_squares, example["temperatures"]), atol=0.3)


def test_eight_schools(run):
    assert_means(run("eight_schools")["pooled"], {"mu": 4.379, "tau": 3.581, "theta[A]": 6.23, "theta[E]": 3.629}, 0.5)


@pytest.mark.parametrize("has_extra", [True, False])
def test_trust(run, has_extra, monkeypatch):
    if has_extra:
        pytest.importorskip("nutpie")
    else:
        find = importlib.util.find_spec
        monkeypatch.setattr(importlib.util, "find_spec", lambda name, *rest: name != "nutpie" and find(name, *rest))
    example = run("trust")
    logins, bioassay = example["tables"].values()
    assert ("nuts" in bioassay.index) == has_extra
    assert [check.ok for check in example["checks"].values()] == [True, False]
    assert bioassay.loc["laplace", "mean of b"] == pytest.approx(7.749, abs=0.001)
    assert_allclose(bioassay["mean of b"].drop("laplace"), 11.636, atol=0.6)
    assert logins["overlap with grid"].min() > 0.9 > 0.6 > bioassay.loc["laplace", "overlap with grid"]
    heights = stats.binom.pmf(2, 8, np.linspace(0, 1, 11))
    assert_allclose(example["coarse"]["posterior"], heights / heights.sum(), atol=1e-12)


def test_survival(run):
    example = run("survival")
    assert_recovers(example["fit"], {"shape": 1.5, "scale[old]": 30, "gain": 1.5})
    assert (example["lives"]["lower"] > example["lives"]["recorded"]).all()


def test_ab_test(run):
    a, b = stats.beta(2 + 48, 38 + 1210 - 48), stats.beta(2 + 66, 38 + 1185 - 66)
    assert run("ab_test")["b_wins"] == pytest.approx(b.expect(a.cdf, lb=0, ub=0.2), abs=0.015)


def test_forecast(run):
    example = run("forecast")
    assert_recovers(example["fit"], {"b": -0.7, "drift": 0.05})
    forecast = example["forecast"]
    assert forecast["happened"].between(forecast["sim_lower"], forecast["sim_upper"]).mean() > 0.7
    widths = np.log(forecast["upper"] / forecast["lower"])
    assert widths.iloc[-1] > 1.5 * widths.iloc[0]


def test_alerts(run):
    example = run("alerts")
    assert_recovers(example["scorer"], {"b_failures": 0.4, "b_night": 1})
    widths = example["scores"]["upper"] - example["scores"]["lower"]
    assert widths.idxmax() == 2, "the rule without a history is the least certain"


def test_chapter_02(run):
    assert_allclose(qp.precis(run("chapter_02")["fit"]).loc["p", ["mean", "sd"]], [0.667, 0.157], atol=0.001)


def test_chapter_03(run):
    example = run("chapter_03")
    assert example["below_half"] == pytest.approx(stats.beta(7, 4).cdf(0.5), abs=0.01)
    assert_allclose(example["middle"], stats.beta(4, 1).interval(0.5), atol=0.01)
    assert_allclose(example["narrowest"], [0.5**0.25, 1], atol=0.01)
    spreads = [draws.std() for draws in example["predictions"].values()]
    assert_allclose(spreads, [stats.betabinom(9, 7, 4).std(), stats.binom(9, 2 / 3).std()], rtol=0.03)


def test_chapter_04(run):
    example = run("chapter_04")
    assert_means(example["line"], {"a": 154.601, "b": 0.903, "sigma": 5.072})
    assert_means(example["parabola"], {"a": 146.057, "b1": 21.733, "b2": -7.803, "sigma": 5.774})
    assert_means(example["spline"], {"a": 103.348, "w[8]": 7.846, "sigma": 5.877})


def test_chapter_05(run):
    example = run("chapter_05")
    assert_means(example["fits"]["marriage"], {"bM": 0.350})
    assert_means(example["system"], {"bM": -0.065, "bA": -0.614, "bAM": -0.695})
    assert_allclose(example["divorce"].mean(axis=0), (-0.614 + 0.065 * 0.695) * example["ages"], atol=0.06)
    assert_means(example["masked"], {"bN": 0.675, "bM": -0.703})
    assert_means(example["clades"], {"a[Ape]": -0.484, "a[Old World Monkey]": 0.675})


def test_chapter_06(run):
    example = run("chapter_06")
    assert example["legs"].corr.loc["b_left", "b_right"] < -0.99
    right, wrong = example["treatment"].values()
    assert_recovers(right, {"b_treated": 3 * 0.4 / 10})
    assert_recovers(wrong, {"b_treated": 0})
    right, wrong = example["collider"].values()
    assert_recovers(right, {"b_grandparent": 0})
    assert_recovers(wrong, {"b_grandparent": -4 / 5})


def test_chapter_07(run):
    example = run("chapter_07")
    assert example["scores"]["new rows"].idxmin() == 2
    assert example["scores"]["fitted rows"].idxmin() > 4
    assert list(example["ranking"].index) == ["age", "both", "marriage"]
    assert example["normal"]["k"].idxmax() == "Idaho"
    assert_means(example["robust"], {"b[1]": -0.701, "sigma": 0.553})


def test_chapter_08(run):
    example = run("chapter_08")
    assert_means(example["fits"]["two slopes"], {"b[Africa]": 0.133, "b[elsewhere]": -0.143})
    assert_allclose(example["ranking"].loc["two slopes", ["WAIC", "SE"]], [-259.0, 15.2], atol=1)
    assert_means(example["tulips"], {"bw": 0.207, "bs": -0.113, "bws": -0.143})


@slow
def test_chapter_09(run):
    example = run("chapter_09")
    assert_means(example["fits"]["ulam"], {"b[Africa]": 0.133, "b[elsewhere]": -0.143}, 0.01)
    assert example["wild"].coef["sigma"] > 100 * example["tame"].coef["sigma"]
    for width, fit in example["sums"].items():
        assert_allclose(qp.precis(fit).loc[["a1", "total"], "sd"], [width / np.sqrt(2), 0.1], rtol=0.12)
    assert_allclose(qp.precis(example["funnel"], pars="v").loc["v", ["mean", "sd"]], [0, 3], atol=0.3)


def test_chapter_11(run):
    example = run("chapter_11")
    assert_means(example["chimps"], {"a[2]": 3.706, "b[left/alone]": 0.472, "b[right/partner]": -0.378})
    assert_means(example["overall"], {"male_advantage": 0.61}, 0.005)
    assert_means(example["within"], {"male_advantage": -0.097}, 0.005)
    assert_means(example["tools"], {"a[low]": 3.326, "b[low]": 0.377, "b[high]": 0.193})
    assert_close(example["innovation"], {"b[low]": 0.261, "b[high]": 0.290, "g": 1.156})


def test_chapter_12(run):
    example = run("chapter_12")
    assert_means(example["varied"], {"male_advantage": -0.111}, 0.05)
    assert_close(example["tools"], {"b[low]": 0.247, "b[high]": 0.263, "phi": 3.676})
    assert_close(example["education"], {"bE": -0.316, "bA": -0.704, "delta[1]": 0.229, "delta[5]": 0.042})
    assert_recovers(example["zeros"], {"shut": 0.2, "rate": 1})
    assert_means(example["ratings"], {"bA": -0.472, "bIC": -1.235, "cutpoints[1]": -2.631})


def test_chapter_13(run):
    example = run("chapter_13")
    assert_means(example["pooled"], {"a_bar": 1.342, "sigma": 1.614}, 0.04)
    assert example["penalties"]["pooled"] < example["penalties"]["separate"]
    assert example["ranking"].index[0] == "pooled"
    assert example["shrinkage"].is_monotonic_decreasing
    assert_means(example["chimps"], {"sigma_actor": 2.009}, 0.12)
    assert_means(example["chimps"], {"sigma_block": 0.203}, 0.035)


def test_chapter_14(run):
    example = run("chapter_14")
    truth = {"a_bar": 3.5, "b_bar": -1, "tau[1]": 1, "tau[2]": 0.5, "Rho[1,2]": -0.7, "sigma": 0.5}
    assert_recovers(example["fit"], truth)
    assert example["errors"]["pooled"] < example["errors"]["raw"]
    assert_close(example["chimps"], {"sigma_actor[1]": 1.401, "sigma_actor[3]": 1.861, "Rho_actor[1,2]": 0.307})


@slow
def test_chapter_14_covariance(run):
    example = run("chapter_14_covariance")
    confounded, controlled, instrumented = example["wages"].values()
    assert controlled.coef["b"] > confounded.coef["b"] > 0.2
    assert_recovers(instrumented, {"b": 0})
    assert_close(example["gifts"], {"sigma_pair": 1.103, "Rho_pair[1,2]": 0.882, "Rho_household[1,2]": -0.409})
    assert_close(example["tools"], {"b": 0.278, "etasq": 0.196, "rhosq": 1.329})
    assert_close(example["brains"]["Brownian motion"], {"b_group": -0.013, "b_body": 0.700})
    assert_close(example["brains"]["Ornstein-Uhlenbeck"], {"b_group": 0.050, "b_body": 0.834})


def test_chapter_15(run):
    example = run("chapter_15")
    assert_close(example["in_outcome"], {"bA": -0.615, "bM": 0.053, "sigma": 0.586})
    assert_close(example["in_both"], {"bA": -0.545, "bM": 0.192, "sigma": 0.563})
    assert_close(example["milks"]["imputed"], {"bN": 0.486, "bM": -0.538})
    assert_close(example["milks"]["imputed from mass"], {"bN": 0.580, "bM": -0.641, "Rho[1,2]": 0.605})
    assert_recovers(example["song"], {"a": np.log(5), "b": np.log(2 / 5), "k": 0.5})
    with_cat, without = (stats.poisson.pmf(example["unknown"]["notes"], rate) for rate in (2, 5))
    assert_allclose(example["unknown"]["chance"], with_cat / (with_cat + without), atol=0.15)


@slow
def test_chapter_16(run):
    example = run("chapter_16")
    assert_means(example["cylinder"], {"bulk": np.pi * 4.737 * 0.252**2, "sigma": 0.206}, 0.005)
    assert_close(example["strategies"], {"p[1]": 0.257, "p[4]": 0.198, "p[5]": 0.259})
    assert_close(example["populations"], {"birth_H": 0.544, "death_L": 0.807, "H0": 190.2, "sigma_H": 0.251})
    assert_means(example["cracking"], {"phi": 0.868, "k": 5.829, "theta": 9.168})
