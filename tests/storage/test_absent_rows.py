import pickle

import numpy as np
import pandas as pd
import pytest
from fixtures import forms
from fixtures.zoo import KINDS, MODELS, data, fitted, posterior
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal

import quappy as qp


def assert_predicts_alike(found, fit, rows):
    assert (repr(found), found.levels, found.nobs) == (repr(fit), fit.levels, fit.nobs)
    assert_frame_equal(qp.precis(found), qp.precis(fit))
    assert_frame_equal(qp.predict(found, rows, n=50), qp.predict(fit, rows, n=50))


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_posterior_predicts_without_its_rows(kind, reopened):
    assert_predicts_alike(reopened(posterior(kind), data=False), posterior(kind), data().iloc[:3])


@pytest.mark.parametrize("name", sorted(set(MODELS) - {"bivariate"}))
def test_every_shape_of_model_predicts_without_its_rows(name, reopened):
    assert_predicts_alike(reopened(fitted(name), data=False), fitted(name), data().iloc[:3])


@pytest.mark.parametrize("name", forms.FORMS)
def test_every_form_comes_back_with_and_without_its_rows(name, reopened):
    fit = forms.fitted_form(name)
    rows = forms.rows()
    later = rows.iloc[1:4].assign(x=[-3, 0.1, 3], t=5.0, day=rows["day"].max() + pd.Timedelta(days=4))
    bare = reopened(fit, data=False)
    assert_predicts_alike(bare, fit, later)
    assert_series_equal(bare.refit(rows).coef, fit.coef)
    whole = reopened(fit)
    assert_predicts_alike(whole, fit, None)
    assert_array_equal(qp.log_lik(whole, n=3), qp.log_lik(fit, n=3))


def test_no_value_and_no_label_of_a_row_is_in_the_file(path):
    rows = data().rename(index=lambda label: f"patient {label}")
    qp.quap(MODELS["counts"], rows).save(path)
    content = path.read_bytes()
    assert b"patient" not in content
    assert not any(value.tobytes() in content or repr(float(value)).encode() in content for value in rows.x.to_numpy())


@pytest.mark.parametrize(
    "call",
    [
        qp.WAIC,
        qp.PSIS,
        qp.log_lik,
        qp.link,
        qp.sim,
        qp.predict,
        qp.expected,
        qp.refine,
        qp.check,
        qp.postcheck,
        lambda x: qp.plot_fit(x, "x"),
        lambda x: qp.compare({"one": x, "other": x}),
        lambda x: x.index,
        lambda x: x.log_likelihood,
        lambda x: x.log_posterior,
    ],
)
def test_a_call_that_needs_the_rows_says_so(call, reopened):
    with pytest.raises(qp.DataError, match="data=True"):
        call(reopened(fitted("line"), data=False))


def test_what_needs_no_rows_is_kept(reopened):
    fit = fitted("line")
    found = reopened(fit, data=False)
    assert found.log_evidence == fit.log_evidence
    assert_array_equal(qp.log_lik(found, data(), n=5), qp.log_lik(fit, n=5))
    assert_frame_equal(qp.extract_prior(found, 5), qp.extract_prior(fit, 5))
    assert repr(pickle.loads(pickle.dumps(found))) == repr(fit)


def test_priors_and_bounds_that_read_columns_survive(reopened):
    model = "k ~ poisson(t*rate[g]); rate[g] ~ normal(b*size, 1); b ~ uniform(0, max(size))"
    rows = data().assign(size=np.arange(60) % 6 + 1.0)
    before = qp.prior(model, rows)
    found = reopened(before, data=False)
    assert_frame_equal(qp.extract_samples(found, 200), qp.extract_samples(before, 200))
    assert qp.draws(found, "rate", 200).min() > 0


def test_draws_that_the_rows_ruled_out_stay_out(reopened):
    before = qp.prior("k ~ poisson(a + b*x); c(a, b) ~ normal(0, 1)", {"x": [-2, 3]})
    found = reopened(before, data=False)
    assert_frame_equal(qp.extract_samples(found, 100), qp.extract_samples(before, 100))
    for draws in (qp.extract_samples(found, 25_000), qp.extract_samples(found, 100, seed=1)):
        assert (draws.a - 2 * draws.b).min() > 0
        assert (draws.a + 3 * draws.b).min() > 0
    with pytest.raises(qp.DataError, match="data=True"):
        qp.prior(found)


def test_a_model_of_scalars_has_no_rows_to_leave_out(reopened):
    fit = qp.quap("k ~ binomial(9, p); p ~ beta(2, 2)", {"k": 6})
    assert reopened(fit, data=False).log_likelihood == fit.log_likelihood


def test_data_is_not_the_rows_themselves(path):
    with pytest.raises(qp.QuappyError, match="True or False"):
        fitted("line").save(path, data=data())
