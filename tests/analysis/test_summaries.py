import numpy as np
import pandas as pd
import pytest
from fixtures.zoo import KINDS, data, fitted, posterior
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.interpolate import BSpline

import quappy as qp
from quappy.analysis.kernel_density import kernel_density
from quappy.analysis.samples import draws_table

EVEN = (np.arange(20_000) + 0.5) / 20_000


class TestPrecis:
    @pytest.mark.parametrize("kind", [*KINDS, "function"])
    def test_it_agrees_with_the_draws(self, kind):
        table = qp.precis(posterior(kind), 0.8)
        post = qp.extract_samples(posterior(kind))[table.index]
        expected = pd.DataFrame(
            {"mean": post.mean(), "sd": post.std(), "10%": post.quantile(0.1), "90%": post.quantile(0.9)}
        )
        assert list(table.columns) == [*expected.columns, *{"nuts": ["rhat", "ess"], "refined": ["ess"]}.get(kind, [])]
        assert ((table[expected.columns] - expected).abs().max(axis=1) < 0.12 * table["sd"]).all()

    def test_a_conjugate_posterior_and_its_derived_quantity(self):
        x = qp.grid("k ~ binomial(9, p); p ~ uniform(0, 1); q = 1 - p", {"k": 8})
        for name, law in {"p": stats.beta(9, 2), "q": stats.beta(2, 9)}.items():
            assert_allclose(qp.precis(x).loc[name], [law.mean(), law.std(), *law.interval(0.89)], atol=0.003)
        lower, upper = qp.precis(x, interval="HPDI").loc["p", ["lower", "upper"]]
        assert stats.beta.cdf(upper, 9, 2) - stats.beta.cdf(lower, 9, 2) == pytest.approx(0.89, abs=0.005)
        assert stats.beta.pdf(upper, 9, 2) == pytest.approx(stats.beta.pdf(lower, 9, 2), rel=0.2)

    @pytest.mark.parametrize(
        ("options", "names"),
        [
            ({"depth": 1}, ["a", "b", "s"]),
            ({}, [*(f"z[{label}]" for label in "abcdef"), "a", "b", "s"]),
            ({"pars": ["s", "e", 'e["a"]']}, ["s", *(f"e[{label}]" for label in "abcdef")]),
            ({"pars": "e[c]"}, ["e[c]"]),
            ({"pars": []}, []),
        ],
    )
    def test_rows_are_chosen_by_name_and_depth(self, options, names):
        assert list(qp.precis(fitted("non_centred"), **options).index) == names

    @pytest.mark.parametrize(
        ("options", "message"),
        [({"pars": "at_too"}, "Did you mean 'at_two'"), ({"depth": 0}, "depth"), ({"interval": "HDI"}, "'HPDI'")],
    )
    def test_refusals(self, options, message):
        with pytest.raises(qp.QuappyError, match=message):
            qp.precis(fitted("line"), **options)

    def test_derived_quantities_that_mislead_are_each_warned_of(self):
        before = qp.prior("a ~ normal(0, 1); ratio = 1/a; root = sqrt(a); huge = exp(1000*a)")
        with pytest.warns(qp.QuappyWarning) as caught:
            table = qp.precis(before, pars=["ratio", "root"])
        assert [str(each.message)[:26] for each in caught] == [
            "'root' is undefined for so",
            "The mean and sd of 'ratio'",
        ]
        assert table.loc["root", "mean"] == pytest.approx(stats.halfnorm.expect(np.sqrt), abs=0.02)
        with pytest.warns(qp.QuappyWarning, match="unstable"):
            assert qp.precis(before, pars="huge")["sd"].item() == np.inf

    def test_a_frame_gives_its_numeric_columns(self):
        frame = data()[["x", "g", "k"]].assign(
            flag=data().x > 0, when=pd.Timedelta(1), wave=1j, gappy=pd.array([None, *range(59)], "Int64"), none=np.nan
        )
        with pytest.warns(qp.QuappyWarning, match="missing values of 'gappy' and 'none'"):
            table = qp.precis(frame.astype({"k": object}), 0.5)
        expected = frame[["x", "k", "flag", "gappy", "none"]].astype(float).describe().T[["mean", "std", "25%", "75%"]]
        pd.testing.assert_frame_equal(table, expected.rename(columns={"std": "sd"}))

    def test_a_mapping_names_the_elements_of_its_arrays(self):
        named = {"a": [1, 3], "w": np.arange(6).reshape(3, 2), "f": pd.DataFrame({"u": [7]})}
        assert qp.precis(named)["mean"].to_dict() == {"a": 2, "w[1]": 2, "w[2]": 3, "f[u]": 7}
        assert list(qp.precis(named, pars="w").index) == ["w[1]", "w[2]"]
        assert draws_table(named, "dens").count().tolist() == [2, 3, 3, 1]
        assert list(qp.precis(data().x).index) == ["x"]


class TestIntervals:
    def test_percentiles_run_along_the_first_axis(self):
        values = np.random.default_rng(0).normal(size=(101, 3, 1))
        assert_allclose(qp.PI(values, 0.9), np.quantile(values, [0.05, 0.95], axis=0))
        assert qp.HPDI(values).shape == (2, 3, 1)
        assert qp.chainmode(values).shape == (3, 1)

    def test_the_narrowest_interval(self):
        assert_allclose(qp.HPDI(stats.expon.ppf(EVEN)), [0, -np.log(0.11)], atol=1e-3)

    def test_the_narrowest_interval_is_that_of_coda(self):
        # coda::HPDinterval has its ends round(10 * 0.5) = 5 places apart.
        assert_array_equal(qp.HPDI([1, 2, 3, 4, 5, 6, 20, 30, 40, 50], 0.5), [1, 6])

    def test_a_narrow_bandwidth_finds_a_narrow_peak(self):
        values = np.concatenate([stats.norm.ppf(EVEN), stats.norm.ppf(EVEN[::20], 2, 0.01)])
        assert [qp.chainmode(values, adj=adj) for adj in (0.1, 3)] == pytest.approx([2, 0], abs=0.1)
        with pytest.raises(qp.QuappyError, match="adj"):
            qp.chainmode(values, adj=0)

    def test_infinite_draws_make_no_nan(self):
        assert_array_equal(qp.PI([-np.inf, 0, 1, np.inf, np.inf]), [-np.inf, np.inf])
        assert_array_equal(qp.HPDI([0, 1, 2, np.inf, np.inf], 0.4), [0, 2])

    def test_tables_keep_their_names(self):
        assert qp.PI({"a": [0, 4], "b": [0, 4, 8]}, 0.5).to_dict("list") == {"a": [1, 3], "b": [2, 6]}
        assert (
            list(qp.HPDI(fitted("line"))) == list(qp.chainmode(fitted("line")).index) == ["a", "b", "sigma", "at_two"]
        )
        assert list(qp.PI(data()[["x", "g", "y"]])) == ["x", "y"]

    @pytest.mark.parametrize(
        ("values", "mode", "tolerance"),
        [
            (stats.gamma.ppf(EVEN, 4), 3, 0.1),
            (stats.expon.ppf(EVEN), 0, 0.05),
            (stats.poisson.ppf(EVEN, 3.5), 3, 0),
            (np.rint(stats.norm.ppf(EVEN[::20], 1e7, 1e5)), 1e7, 1e4),
            (stats.norm.ppf(EVEN, 1e9, 1e-5), 1e9, 5e-6),
            ([2.5] * 3, 2.5, 0),
            ([-1e308, 1e308, *stats.norm.ppf(EVEN[1000::2000])], 0, 0.2),
            (stats.t.ppf(EVEN, 0.2, 5), 5, 0.3),
        ],
    )
    def test_chainmode(self, values, mode, tolerance):
        assert abs(qp.chainmode(values) - mode) <= tolerance

    def test_the_smoothed_density(self):
        places, density = kernel_density(stats.norm.ppf(EVEN, 5))
        assert_allclose(density, stats.norm.pdf(places, 5), atol=0.005)
        assert np.trapezoid(*kernel_density(np.ones(9))[::-1]) == pytest.approx(1, abs=0.01)

    @pytest.mark.parametrize(
        "values",
        [
            [],
            [1, np.nan],
            np.ma.masked_equal([1, 2], 2),
            ["1", "2"],
            [[1], [1, 2]],
            np.array([1j]),
            pd.Series(pd.date_range("2020", periods=2)),
            pd.Series(pd.date_range("2020", periods=2, tz="UTC")),
            data()[["g"]],
            {"a": "text"},
        ],
    )
    def test_what_is_not_numbers_is_refused(self, values):
        with pytest.raises(qp.DataError, match="PI"):
            qp.PI(values)


class TestHelpers:
    def test_standardize_and_normalize_keep_labels_and_gaps(self):
        frame = pd.DataFrame({"u": [1, None, 2, 6], "v": pd.array([2, 4, None, 9], "Int64")}, list("abcd"))
        plain = frame.astype(float)
        pd.testing.assert_frame_equal(qp.standardize(frame), (plain - plain.mean()) / plain.std())
        pd.testing.assert_series_equal(qp.normalize(frame.u), (plain.u - 1) / 5)

    def test_logit_and_its_inverse(self):
        assert_allclose(qp.logit([0, 0.2, 1]), [-np.inf, np.log(0.25), np.inf])
        assert_allclose(qp.inv_logit([-1e4, np.log(3), 1e4]), [0, 0.75, 1])

    def test_bspline(self):
        x = np.linspace(0, 2, 9)
        assert_allclose(qp.bspline(x, 3, 2), BSpline([0, 0, 0, 1, 2, 2, 2], np.eye(4), 2)(x), atol=1e-12)

    @pytest.mark.parametrize(
        ("function", "arguments", "message"),
        [
            (qp.standardize, [[2, 2]], "not all the same"),
            (qp.normalize, [[1, np.inf]], "finite"),
            (qp.logit, [[0.5, 2]], "use inv_logit"),
            (qp.bspline, [[1, 2, np.nan]], "none of them missing"),
            (qp.bspline, [range(9), 4, 6], "degree up to 5"),
        ],
    )
    def test_refusals(self, function, arguments, message):
        with pytest.raises(qp.QuappyError, match=message):
            function(*arguments)


def test_a_density_falls_away_unless_there_is_a_bound():
    with np.errstate(all="ignore"):
        _, few = kernel_density(np.random.default_rng(0).normal(size=50))
        places, bounded = kernel_density(stats.expon.ppf(EVEN))
    assert max(few[0], few[-1]) < 0.01
    assert places[0] > 0 and bounded[0] > 0.85


@pytest.mark.parametrize(("expression", "shape"), [("b - b", (3,)), ("a - a", (3, 6)), ("0*a", (3, 6))])
def test_an_expression_that_cancels_keeps_its_shape(expression, shape):
    assert qp.draws(fitted("counts"), expression, 3).tolist() == np.zeros(shape).tolist()
