"""What all the plots promise: any posterior, any text, and a clear refusal."""

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from matplotlib.mathtext import MathTextParser
from matplotlib.text import Text

import quappy as qp

MODEL = "y ~ normal(a + b*x, 2); a ~ normal(0, 5); b ~ normal(2, 1)"
AWKWARD = r"_cost $\nope$ or \$5"


def by_nuts(rows):
    pytest.importorskip("nutpie")
    return qp.nuts(MODEL, rows, chains=2, draws=1000, seed=1)


POSTERIORS = {
    "quap": lambda rows: qp.quap(MODEL, rows),
    "refine": lambda rows: qp.refine(qp.quap(MODEL, rows)),
    "grid": lambda rows: qp.grid(MODEL, rows),
    "nuts": by_nuts,
    "prior": lambda rows: qp.prior(MODEL, rows),
    "nested": lambda rows: qp.quap(
        "y ~ normal(a[g] + b*x, 2); a[g] ~ normal(0, tau); tau ~ exponential(0.5); b ~ normal(2, 1)", rows
    ),
}


@pytest.mark.parametrize("kind", POSTERIORS)
def test_every_kind_of_posterior(kind, rows):
    posterior = POSTERIORS[kind](rows.iloc[:12])
    slope, error = posterior.coef["b"], 0.15 * posterior.vcov.loc["b", "b"] ** 0.5
    for ax in (qp.dens(posterior, pars="b"), qp.pairs(posterior, pars="b").axes[0]):
        places, heights = ax.lines[0].get_data()
        assert np.average(places, weights=heights) == pytest.approx(slope, abs=error)
    assert qp.plot_coefs(posterior, pars="b").lines[0].get_xdata() == pytest.approx([slope])
    assert np.polyfit(*qp.plot_fit(posterior, "x").lines[0].get_data(), 1)[0] == pytest.approx(slope, abs=error)
    assert sum(len(each.get_xdata()) for each in qp.postcheck(posterior).lines) == 12
    assert qp.plot_compare({kind: posterior}).lines[0].get_xdata() == pytest.approx([qp.WAIC(posterior)["WAIC"]])


def test_fit_of_a_function_has_draws_but_no_data():
    fit = qp.quap_function(lambda m: -((m - 3) ** 2), {"m": 0})
    assert qp.plot_coefs(fit).lines[0].get_xdata() == pytest.approx([3], abs=1e-4)
    with pytest.raises(qp.QuappyError, match="postcheck needs a model with data"):
        qp.postcheck(fit)


@pytest.fixture(scope="module")
def awkward():
    data = pd.DataFrame({AWKWARD: [1.0, 2, 4], "x": [1, 2, 3], "g": [AWKWARD, "b", AWKWARD]}, [AWKWARD, "b", "c"])
    return qp.quap(f"`{AWKWARD}` ~ normal(a[g] + x, 1); a ~ normal(0, 5)", data)


def shaded(_):
    ax = qp.shade([[0, 1], [2, 3]], pd.Series([0, 1], name=AWKWARD), label=AWKWARD)
    ax.legend()
    return ax


@pytest.mark.parametrize(
    ("draw", "times"),
    [
        (lambda fit: qp.pairs(fit), 2),
        (lambda fit: qp.dens({AWKWARD: fit}, pars=f"a[{AWKWARD}]"), 2),
        (lambda fit: qp.simplehist({AWKWARD: [AWKWARD, "b"]}), 2),
        (lambda fit: qp.plot_coefs({AWKWARD: fit}), 2),
        (lambda fit: qp.plot_compare({AWKWARD: fit}), 1),
        (lambda fit: qp.postcheck(fit), 2),
        (lambda fit: qp.plot_fit(fit, "x"), 2),
        (lambda fit: qp.plot_fit(fit, "x", by="g"), 2),
        (lambda fit: qp.plot_fit(fit, "g"), 2),
        (shaded, 2),
    ],
)
def test_text_is_shown_as_it_stands(awkward, draw, times, monkeypatch):
    monkeypatch.setattr(MathTextParser, "parse", lambda *_, **__: pytest.fail("text reached math mode"))
    figure = draw(awkward).figure
    figure.draw_without_rendering()
    shown = [text.get_text().replace(r"\$", "$") for text in set(figure.findobj(Text)) if text.get_visible()]
    assert sum(AWKWARD in text for text in shown) == times


def test_no_escapes_show_where_math_mode_is_off():
    with mpl.rc_context({"text.parse_math": False}):
        assert qp.dens({"$ a day": [1, 2, 3]}).get_xlabel() == "$ a day"


def test_given_axes_are_used_and_no_figure_is_made(line):
    figure, panels = plt.subplots(2, 3)
    calls = [
        (qp.dens, line),
        (qp.simplehist, [1, 2]),
        (qp.plot_coefs, line),
        (qp.plot_compare, {"line": line}),
        (qp.postcheck, line),
        (qp.plot_fit, line, "x"),
    ]
    for (plot, *arguments), ax in zip(calls, panels.flat, strict=True):
        assert plot(*arguments, ax=ax) is ax
        assert ax.has_data()
        assert ax.get_xlabel()
    assert plt.get_fignums() == [figure.number]


def many_labels():
    return qp.prior("y ~ normal(a[g] + x, 1); a ~ normal(0, 1)", {"g": range(201), "x": range(201)})


def worded():
    return qp.quap("r ~ categorical(softmax(0, b*x)); b ~ normal(0, 1)", {"r": list("abab"), "x": [1, 2, 3, 4]})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: qp.pairs(np.eye(31)), r"up to 30 quantities.*31\.\n.*pars="),
        (lambda fit: qp.pairs({"one": fit}), "one posterior at a time"),
        (lambda fit: qp.pairs(fit, pars="bb"), "Did you mean 'b'"),
        (lambda fit: qp.pairs(fit, pars=[]), "nothing to draw"),
        (lambda fit: qp.pairs(pd.DataFrame(np.eye(2), columns=["a", "a"])), "Several columns are named 'a'"),
        (lambda fit: qp.dens([fit, fit]), "list of posteriors"),
        (lambda fit: qp.dens(["a"]), "needs numbers"),
        (lambda fit: qp.dens([1, np.nan]), "fewer than two"),
        (lambda fit: qp.dens(np.eye(61)), "up to 60 curves"),
        (lambda fit: qp.dens(fit, adjust=0), "adjust must be"),
        (lambda fit: qp.dens(fit, prob=89), "prob must be"),
        (lambda fit: qp.dens(fit, label="both"), "label names one curve"),
        (lambda fit: qp.dens(fit, ax=[]), "ax must be one matplotlib Axes"),
        (lambda fit: qp.shade(np.ones((3, 2)), range(3)), "Transpose"),
        (lambda fit: qp.shade(np.ones((9, 3)), range(3)), r"qp\.PI"),
        (lambda fit: qp.shade(np.ones((2, 3)), range(4)), "has 3 rows"),
        (lambda fit: qp.shade(np.ones((2, 2)), [1, None]), "missing"),
        (lambda fit: qp.shade(np.ones((2, 2)), [1, 2], color="blurple"), "color cannot be"),
        (lambda fit: qp.shade(np.ones((2, 2)), [1, 2], alpha=2), "alpha must be"),
        (lambda fit: qp.simplehist([0.5]), r"qp\.dens"),
        (lambda fit: qp.simplehist(range(1001)), "up to 1,000"),
        (lambda fit: qp.simplehist(["a", np.nan]), "missing"),
        (lambda fit: qp.simplehist([]), "no values"),
        (lambda fit: qp.simplehist({}), "no values"),
        (lambda fit: qp.simplehist(fit), r"qp\.sim"),
        (lambda fit: qp.plot_coefs(np.eye(201)), "up to 200 rows"),
        (lambda fit: qp.plot_compare(fit), "table that compare returns"),
        (lambda fit: qp.plot_compare(qp.precis(fit)), "table that compare returns"),
        (lambda fit: qp.postcheck([1]), "needs a posterior"),
        (lambda fit: qp.postcheck(many_labels()), "needs the column 'y'"),
        (lambda fit: qp.plot_fit(fit, "xx"), "Did you mean 'x'"),
        (lambda fit: qp.plot_fit(fit, [1, 2]), "is a list"),
        (lambda fit: qp.plot_fit(fit, "x", by="g"), "by is 'g', which is not a column that the model"),
        (lambda fit: qp.plot_fit(fit, "x", by="x"), "both"),
        (lambda fit: qp.plot_fit(qp.prior(MODEL), "x"), "needs the column 'x'"),
        (lambda fit: qp.plot_fit(many_labels(), "g"), "up to 200"),
        (lambda fit: qp.plot_fit(many_labels(), "x", by="g"), "up to 64"),
        (lambda fit: qp.plot_fit(worded(), "x", kind="mean"), "does not apply.*\nUse 'categories'"),
    ],
)
def test_bad_input_is_named_and_leaves_no_figure(line, call, message):
    with pytest.raises(qp.QuappyError, match=message):
        call(line)
    assert plt.get_fignums() == []
