import pickle
from itertools import pairwise
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import expit

import quappy as qp
from quappy.data.partitions import Partitions
from quappy.fit.inputs import inputs_of
from quappy.inference.fairness import oblique_offsets
from quappy.partitioned import sample, streamed_term
from quappy.partitioned.replica import Replica

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")

PRIORS = "; c(a, b) ~ normal(0, 2)"
LOGISTIC = "k ~ bernoulli(inv_logit(a + b*x))" + PRIORS


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(sample, "FEWEST_ROWS", 300)
    monkeypatch.setattr(streamed_term, "_ROWS", 700)
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    size = 3000
    rows = pd.DataFrame({"g": rng.choice(list("pqrstuvw"), size), "h": rng.integers(0, 120, size)})
    rows.loc[1234, "g"] = "rare"
    rows["x"] = rng.normal(1, 1, size)
    rows["u"] = rows["h"] / 100
    effect = rng.normal(0, 0.7, 120)[rows["h"]]
    rows["y"] = rng.normal(1 + 0.5 * rows["x"] + effect)
    rows["k"] = rng.binomial(1, expit(rows["x"] - 1 + effect))
    rows["grade"] = np.digitize(rows["y"], [0, 1, 2, 3])
    rows["w"] = rng.integers(0, 3, size)
    rows["room"] = rows["h"] % 7
    return rows.sort_values("g", kind="stable")


def split(rows, edges=(0, 0, 7, 1000, 1000, 2100, 3000)):
    """Uneven, with empty partitions, and with labels that some lack."""
    return dd.from_map(lambda ends: rows.iloc[slice(*ends)], list(pairwise(edges)), meta=rows.iloc[:0])


def assert_same(fit, wanted, sds=2e-3):
    table, reference = (qp.precis(each, depth=3) for each in (fit, wanted))
    assert (fit.method, fit.nobs, list(table.index)) == (wanted.method, wanted.nobs, list(reference.index))
    assert_allclose((table["mean"] - reference["mean"]) / reference["sd"], 0, atol=sds)
    assert_allclose(table["sd"], reference["sd"], rtol=sds)


MODELS = {
    "many labels": "y ~ normal(a[h] + b*x, s); s ~ exponential(1)" + PRIORS,
    "crossed": "y ~ normal(a[h] + b[g], 1)" + PRIORS,
    "summaries": "y ~ normal(a*standardize(x)^2 + b*max(x - mean(x))*normalize(u), 1)" + PRIORS,
    "summaries by label": "y ~ normal(a*(x - mean(x, by=h)) + b*sd(x, by=w), 1)" + PRIORS,
    "prior from a column": "y ~ normal(e[h] + b*x, 1); e[h] ~ normal(a*u, 1)" + PRIORS,
    "terms": "y ~ normal(a + terms(x + g + factor(w)*standardize(u)) @ b, 1)" + PRIORS,
    "nested labels": "y ~ normal(a[h, room] + b*x, 1)" + PRIORS,
    "ordered": "grade ~ ordered_logistic(b*x, a)" + PRIORS,
    "conditions": 'y | g == "rare" ~ normal(a, 1); y | g != "rare" ~ normal(b*standardize(x), 1)' + PRIORS,
    "two outcomes": "k ~ bernoulli(inv_logit(a + b*x)); y ~ weighted(student_t(4, b*x, 1), w)" + PRIORS,
}


@pytest.mark.parametrize("name", MODELS)
def test_the_answer_is_the_one_in_memory(rows, name):
    assert_same(qp.quap(MODELS[name], split(rows)), qp.quap(MODELS[name], rows))


def test_group_effects(rows):
    model = "y ~ normal(a + e[h] + b*x, 1); e[h] ~ normal(0, tau); tau ~ exponential(1)" + PRIORS
    fit = qp.quap(model, split(rows, (0, 1000, 3000)))
    assert fit.method == "nested"
    assert_same(fit, qp.quap(model, rows), sds=0.02)


def test_a_likelihood_of_constants_counts_once(rows):
    model, constants = LOGISTIC + "; prior_study ~ normal(b, 0.05)", {"prior_study": 0.2}
    assert_same(qp.quap(model, split(rows), constants=constants), qp.quap(model, rows, constants=constants))


def test_quantiles_are_close(rows):
    model = "y ~ normal(bspline(x, knots=4) @ a + b*(u > median(u)), 1)" + PRIORS
    assert_same(qp.quap(model, split(rows)), qp.quap(model, rows), sds=0.03)


def test_dropped_rows_and_their_labels(rows):
    gappy = rows.assign(x=rows["x"].mask(rows["g"].isin(["p", "rare"])))
    model = "y ~ normal(a[g] + b*standardize(x), 1)" + PRIORS
    fit, wanted = (qp.quap(model, data, missing="drop") for data in (split(gappy), gappy))
    assert_same(fit, wanted)
    assert_allclose(qp.WAIC(fit, n=50), qp.WAIC(wanted, n=50), rtol=1e-4)


@pytest.fixture
def passes(monkeypatch):
    """With the bell curve tested as it is on large data."""
    monkeypatch.setattr("quappy.inference.fairness._CHEAP_CELLS", 0)
    with mock.patch.object(Partitions, "reduce", autospec=True, side_effect=Partitions.reduce) as reduce:
        yield reduce.call_args_list


def test_three_passes_read_only_the_models_columns(rows, passes, monkeypatch):
    monkeypatch.setattr(sample, "FEWEST_ROWS", 2400)
    assert_same(qp.quap(LOGISTIC, split(rows, (0, 1500, 3000))), qp.quap(LOGISTIC, rows))
    assert [tuple(call.args[0].frame.columns) for call in passes] == [("x", "k")] * 3


def test_a_probe_answers_only_beside_its_points_and_where_the_bell_curve_holds(rows, passes):
    def probed(rows):
        mode = qp.quap(LOGISTIC, rows, method="laplace").coef.to_numpy()
        exact, objective = (inputs_of(LOGISTIC, data)[0].problem().objective for data in (rows, split(rows)))
        objective.hessian(mode + 1e-4)
        offsets = oblique_offsets(objective.hessian(mode).curvature.factor())
        counts = []
        for points in (mode + 1.05 * offsets, mode + 2 * offsets):
            passes.clear()
            assert_allclose(objective.log_density(points), exact.log_density(points), atol=0.05)
            counts.append(len(passes))
        return counts

    assert probed(rows) == [0, 1]
    # One far row has no curvature at the mode, and is a wall at a slope of 0, within two sds of it.
    walled = rows.assign(x=np.cos(np.arange(len(rows))) + 0.02 * rows["k"])
    walled.loc[walled["k"].idxmax(), "x"] = 1e6
    assert probed(walled) == [1, 1]


def test_columns_are_read_in_place_and_left_as_they_were(rows):
    before = rows.copy()
    replica = Replica.of(qp.quap(LOGISTIC, rows).model, drop=False)
    assert np.shares_memory(replica.with_rows(rows).table.numbers["x"], rows["x"].to_numpy())
    qp.quap("y ~ normal(a + b*x, 1)" + PRIORS, split(rows))
    assert_frame_equal(rows, before)


def test_the_fit_holds_no_rows_but_can_read_them_again(rows):
    fit, wanted = qp.quap(LOGISTIC, split(rows)), qp.quap(LOGISTIC, rows)
    assert fit.model.table.size == 0
    assert fit.inputs.survey is None
    assert len(pickle.dumps(fit)) < 5000
    assert fit.log_likelihood == pytest.approx(wanted.log_likelihood)
    assert_same(wanted.refit(split(rows)), wanted)
    with pytest.raises(qp.DataError, match="Dask"):
        qp.link(fit)
    for call in (qp.PSIS, lambda fit: qp.compare({"fit": fit})):
        with pytest.raises(qp.DataError, match=r"(?s)Dask.*qp.WAIC"):
            call(fit)


def test_predict_is_lazy(rows):
    fit = qp.quap("grade ~ gamma_poisson(exp(a[g] + b*x), 5)" + PRIORS, rows)
    lazy = qp.predict(fit, split(rows), n=40)
    assert isinstance(lazy, dd.DataFrame)
    assert_frame_equal(lazy.compute(), qp.predict(fit, rows, n=40))


def test_waic_and_averages_reduce_over_partitions(rows):
    model = "y ~ weighted(normal(a[g] + b*x, 1), w)" + PRIORS
    fit, wanted = qp.quap(model, split(rows)), qp.quap(model, rows)
    assert_allclose(qp.WAIC(fit, n=40), qp.WAIC(wanted, n=40), rtol=1e-6)
    assert_frame_equal(qp.WAIC(fit, n=40, pointwise=True).compute(), qp.WAIC(wanted, n=40, pointwise=True))
    assert_allclose(qp.expected(fit, average=True, n=40), qp.expected(wanted, average=True, n=40))
    for column in ("g", "grade"):
        by_label = (qp.expected(fit, data, average=column, n=40) for data in (split(rows), rows))
        assert_frame_equal(*by_label)


@pytest.mark.parametrize("size", [300, 20_000], ids=["outside the sample", "in the sample"])
@pytest.mark.parametrize(("column", "value"), [("x", np.nan), ("x", np.inf), ("k", 2)])
def test_a_bad_value_is_named_with_its_partition(rows, monkeypatch, size, column, value):
    monkeypatch.setattr(sample, "FEWEST_ROWS", size)
    bad = rows.astype({"k": float})
    bad.loc[rows.index[1500], column] = value
    with pytest.raises(qp.DataError, match=rf"'{column}' .* row {rows.index[1500]} of partition 4\b"):
        qp.quap(LOGISTIC, split(bad))


def test_an_impossible_row_is_named_with_its_partition(rows):
    bad = rows.assign(exposure=1.0)
    bad.loc[rows.index[1500], ["exposure", "grade"]] = 0, 3
    with pytest.raises(qp.FitError, match=rf"impossible in row {rows.index[1500]} of partition 4\b"):
        qp.quap("grade ~ poisson(exposure*exp(a + b*x))" + PRIORS, split(bad))


def test_what_binding_objects_to_is_found_in_any_row(rows):
    bad = rows.copy()
    bad.loc[rows.index[1500], "u"] = 7.0
    with pytest.raises(qp.DataError, match="'u', which differs"):
        qp.quap(MODELS["prior from a column"], split(bad))
    with pytest.raises(qp.DataError, match="two likelihoods"):
        qp.quap("y | u > 1 ~ normal(a, 1); y | (u < 1 | u > 6) ~ normal(b, 1)" + PRIORS, split(bad))


def test_data_that_changes_is_refused(rows):
    lengths = iter(range(2000, 3000))
    with pytest.raises(qp.DataError, match="changed between two passes"):
        qp.quap(LOGISTIC, dd.from_map(lambda _: rows.head(next(lengths)), [0], meta=rows.head(0)))


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        ("y ~ normal(a[i] + b, 1)", {}, "an element for each row"),
        ("y ~ normal(a + b*f, 1); f ~ gp(x, 1, 1)", {}, "every distinct point"),
        ("y | x > mean(x) ~ normal(a + b*x, 1)", {}, "uses a summary"),
        ("y ~ normal(a + b*median(x, by=g), 1)", {}, "median by label"),
        ("y ~ normal(a + b*x, 1)", {"missing": "impute"}, "each gap"),
        ("y ~ normal(a + X @ b, 1)", {"constants": {"X": np.ones((3000, 2))}}, "rows of its own"),
    ],
)
def test_what_cannot_work_says_why(rows, model, options, cause):
    with pytest.raises(qp.QuappyError, match=cause):
        qp.quap(model + PRIORS, split(rows), **options)


def test_no_rows(rows):
    with pytest.raises(qp.DataError, match="no rows"):
        qp.quap(LOGISTIC, split(rows, (0, 0, 0)))
