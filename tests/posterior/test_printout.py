import numpy as np
import pytest
from fixtures.zoo import KINDS, posterior

import quappy as qp
from quappy.posterior.printout import to_precision


def test_the_whole_printout():
    fit = qp.quap("\n    y ~ normal(mu, 2)\n\n    mu ~ flat()\n", {"y": [3, 4, 5, 8]})
    lines = ["Quadratic approximation, 4 rows", "", "    y ~ normal(mu, 2)", "    mu ~ flat()", ""]
    assert repr(fit).splitlines() == [*lines, "    mean    sd", "mu  5.00  1.00"]


@pytest.mark.parametrize(
    ("kind", "word"),
    list(
        zip([*KINDS, "function"], ["Quadratic", "Refined", "Nested", "Grid", "MCMC", "Prior", "Quadratic"], strict=True)
    ),
)
def test_it_says_how_it_was_computed(kind, word):
    assert repr(posterior(kind)).startswith(word)
    assert f"<strong>{word}" in posterior(kind)._repr_html_()
    assert ("~" in repr(posterior(kind))) == (kind != "function")


def test_a_large_model_is_cut_short_and_keeps_its_scalars():
    model = "y ~ normal(a[g] + b, 1); c(a, b) ~ normal(0, 1)\n" + f"# {'note ' * 50}\n" * 100
    lines = repr(qp.quap(model, {"y": np.zeros(200), "g": range(200)})).splitlines()
    assert len(lines) < 50
    assert max(map(len, lines)) <= 120
    assert (lines[-3].split()[0], lines[-1]) == ("b", "and 185 more, which precis shows")


def test_a_multilevel_fit_leads_with_its_scales_correlations_and_fixed_effects():
    model = """
        y ~ normal(u[g] + v[g]*x, sigma)
        c(u, v)[g] ~ multi_normal(c(a, b), Rho, tau)
        c(a, b) ~ normal(0, 1)
        Rho ~ lkj_corr(2)
        c(tau, sigma) ~ exponential(1)
    """
    lines = repr(qp.prior(model, {"g": range(13), "x": range(13)})).splitlines()
    names = [line.split()[0] for line in lines[-18:-2]]
    assert names[:7] == ["tau[1]", "tau[2]", "sigma", "Rho[1,2]", "a", "b", "u[0]"]
    assert (names[-1], lines[-1]) == ("v[4]", "and 16 more, which precis shows")


def test_text_and_labels_are_escaped_in_a_notebook():
    html = qp.quap("y ~ normal(a[g], 1); a ~ normal(0, 1) # <i>", {"y": [1], "g": ["<b>"]})._repr_html_()
    assert "# &lt;i&gt;" in html
    assert "a[&lt;b&gt;]" in html


@pytest.mark.parametrize(
    ("value", "sd", "text"),
    [
        (154.6013, 0.27, "154.601"),
        (-1e-5, 1, "0.00"),
        (123456.7, 2000, "123457"),
        (1.234567e-9, 2e-12, "1.23457e-09"),
        (1.234567e12, 2e9, "1.23457e+12"),
        (2.5, 0, "2.5"),
    ],
)
def test_a_value_shows_as_many_digits_as_its_sd_warrants(value, sd, text):
    assert to_precision(value, sd) == text
