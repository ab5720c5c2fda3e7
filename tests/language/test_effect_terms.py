import pickle
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import quappy as qp

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {"x": RNG.uniform(1, 2, 24), "z": RNG.normal(size=24), "job": list("BCA") * 8, "sex": list("mf") * 12}
)
DATA["grade"] = np.repeat([3, 10], 12)
DATA["rank"] = pd.Categorical(np.repeat(["high", "low"], 12), ["low", "high"])
DATA["y"] = RNG.normal(size=24)
X, Z = DATA.x, DATA.z
A, B, C = (DATA.job == label for label in "ABC")
M = DATA.sex == "m"


def fit(formula, data=DATA):
    return qp.quap(f"y ~ normal(a + terms({formula}) @ w, 1); c(a, w) ~ flat()", data)


@pytest.mark.parametrize(
    ("formula", "columns"),
    [
        ("job*sex + x", {"job=B": B, "job=C": C, "sex=m": M, "x": X, "job=B:sex=m": B & M, "job=C:sex=m": C & M}),
        ("x*sex - sex", {"x": X, "x:sex=m": X * M}),
        ("x:job", {"x:job=A": X * A, "x:job=B": X * B, "x:job=C": X * C}),
        ("(x + z + sex)^2", {"x": X, "z": Z, "sex=m": M, "x:z": X * Z, "x:sex=m": X * M, "z:sex=m": Z * M}),
        ("x + z:x + x:z + x", {"x": X, "z:x": X * Z}),
        ("log(x) + I(z ^ 2) + grade", {"log(x)": np.log(X), "I(z^2)": Z**2, "grade": DATA.grade}),
        ("factor(grade)", {"grade=10": DATA.grade == 10}),
        ("rank", {"rank=high": DATA["rank"] == "high"}),
    ],
)
def test_the_columns_are_those_of_r_s_model_matrix(formula, columns):
    design = pd.DataFrame({"a": 1.0} | {f"w[{name}]": column for name, column in columns.items()}).astype(float)
    coef = fit(formula).coef
    assert coef.index.tolist() == design.columns.tolist()
    assert_allclose(coef, np.linalg.lstsq(design, DATA.y)[0], atol=1e-7)


def test_the_coding_is_frozen(tmp_path):
    fitted = fit("standardize(x) + job + factor(grade) + rank:z")
    fitted.save(tmp_path / "fit.quap")
    new = DATA[C].head(1).astype({"rank": str})
    for each in (fitted, qp.load(tmp_path / "fit.quap"), pickle.loads(pickle.dumps(fitted))):
        assert_allclose(qp.link(each, new, n=5), qp.link(fitted, n=5)[:, [1]])
        with pytest.raises(qp.DataError, match=r"'job' has the label 'D' in row 1.*fitted with 'A', 'B' and 'C'"):
            qp.predict(each, new.assign(job="D"))


def test_a_refit_codes_its_own_data():
    assert fit("job").refit(DATA[~A]).coef.index.tolist() == ["a", "w[job=C]"]
    assert fit("job").refit(DATA.assign(job=X)).coef.index.tolist() == ["a", "w[job]"]


def test_one_term_can_have_its_own_prior():
    model = 'y ~ normal(terms(x + sex) @ w, 1); w ~ normal(0, 1); w["sex=m"] ~ normal(9, 0.001)'
    assert qp.quap(model, DATA).coef["w[sex=m]"] == pytest.approx(9, abs=0.001)


@pytest.mark.parametrize(
    ("formula", "complaint"),
    [
        ("x^2", r"write I\(x\^2\)"),
        ("x/z", r"I\(x/z\)"),
        ("x - z", "not in the formula"),
        ("x - x", "No term is left"),
        ("0 + job", "no intercept"),
        ("job - 1", "no intercept"),
        ("x, z", "one formula"),
        ("x + a", "uses the parameter 'a'"),
        ("x + jbo", "Did you mean the column 'job'"),
        ("factor(x > 1)", "one column of the data"),
        ("x + (1 | job)", "group effect"),
        ("*".join(f"I(x + {k})" for k in range(30)), "over 2,000 columns"),
    ],
)
def test_slips(formula, complaint):
    with pytest.raises(qp.ModelError, match=complaint):
        fit(formula)


@pytest.mark.parametrize(
    ("column", "complaint"),
    [(["n/a", *map(str, range(23))], "most of its values read as numbers"), ("A", "only the label")],
)
def test_columns_that_cannot_be_coded(column, complaint):
    with pytest.raises(qp.QuappyError, match=complaint):
        fit("job", DATA.assign(job=column))


def test_terms_needs_its_weights():
    with pytest.raises(qp.ModelError, match="@ w"):
        qp.quap("y ~ normal(a + terms(x + job), 1); a ~ flat()", DATA)


@pytest.mark.parametrize("dose", [[2, 0.5, 1, 0.5, None], np.array([2, 0.5, 1, 0.5, np.nan], "f4")])
def test_a_factor_may_have_fractions(dose):
    model = "y ~ normal(a + terms(factor(dose)) @ w, 1); c(a, w) ~ flat()"
    fit = qp.quap(model, {"y": [9, 1, 5, 3, 0], "dose": dose}, missing="drop")
    assert fit.coef.to_dict() == pytest.approx({"a": 2, "w[dose=1]": 3, "w[dose=2]": 7})
    assert qp.link(fit, {"dose": [0.5, 2]}, post=fit.coef)[0] == pytest.approx([2, 9])


def test_a_sign_before_a_product():
    assert qp.quap("y ~ normal(-terms(x) @ w, 1); w ~ flat()", {"y": [2, 4], "x": [1, 2]}).coef.item() == pytest.approx(
        -2
    )


def test_decimals_are_numbers_and_dates_are_no_labels():
    model = "y ~ normal(terms(x) @ w, 1); w ~ flat()"
    assert qp.quap(model, pa.table({"y": [2, 4], "x": [Decimal(1), Decimal(2)]})).coef.item() == pytest.approx(2)
    with pytest.raises(qp.DataError, match="used in arithmetic"):
        qp.quap(model, {"y": [2, 4], "x": [date(2020, 1, 1), date(2020, 1, 2)]})
