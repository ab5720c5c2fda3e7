"""One group lies hundreds of sds from the others, so its data alone decides its effect."""

import numpy as np
import pytest

import quappy as qp


@pytest.mark.parametrize("prior", ["w[g] ~ normal(0, t*l[g]); l ~ half_cauchy(1)", "w ~ student_t(2, 0, t)"])
def test_a_heavy_tailed_prior_leaves_it_alone(prior):
    g = np.arange(40) % 20
    y = np.random.default_rng(0).normal(size=40) + 300 * (g == 3)
    fit = qp.ulam(f"y ~ normal(w[g], 1); {prior}; t ~ half_normal(0.5)", {"g": g, "y": y}, ess=400)
    far = qp.precis(fit).loc["w[3]"]
    assert far["mean"] == pytest.approx(y[g == 3].mean(), abs=0.12)
    assert far["sd"] == pytest.approx(0.5**0.5, rel=0.12)


@pytest.mark.parametrize("fit", [qp.quap, qp.ulam])
@pytest.mark.parametrize(
    "text",
    [
        "y ~ student_t(4, t*w[g], 1); w ~ normal(0, 1)",
        "y ~ student_t(9, w[g], 1); w ~ student_t(3, 0, t)",
    ],
)
def test_heavy_tailed_noise_does_not_take_its_ten_rows_for_outliers(fit, text):
    g = np.arange(100) % 10
    y = np.random.default_rng(0).normal(size=100) + 300 * (g == 3)
    posterior = fit(text + "; t ~ half_cauchy(1)", {"g": g, "y": y})
    assert qp.expected(posterior, {"g": [3]}).mean() == pytest.approx(y[g == 3].mean(), abs=0.3)
