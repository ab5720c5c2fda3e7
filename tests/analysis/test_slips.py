"""A newcomer's slip gets a short message, whose remedy fits the call that was made."""

import pytest
from fixtures.zoo import data, fitted

import quappy as qp


@pytest.fixture(scope="module")
def fit():
    return qp.quap("y ~ normal(a[g] + b*x, 1); c(a, b) ~ normal(0, 5)", data())


def message_of(call, *arguments, **options):
    with pytest.raises(qp.QuappyError) as caught:
        call(*arguments, **options)
    return str(caught.value)


def test_compare_asks_for_names(fit):
    assert message_of(qp.compare, fit, fit) == message_of(qp.compare, [fit, fit])


def test_no_message_holds_a_printout(fit):
    calls = [(qp.precis, "prob"), (qp.precis, "interval"), (qp.link, "n"), (qp.link, "seed"), (qp.link, "var")]
    messages = [message_of(call, fit, **{option: fit}) for call, option in [*calls, (qp.predict, "var")]]
    assert max(map(len, [*messages, message_of(qp.compare, {"m": fit}, fit)])) < 150


@pytest.mark.parametrize(("name", "pointer"), {"coef": "fit", "vcov": "fit", "plot": "coefs"}.items())
def test_names_from_r_point_to_ours(name, pointer):
    with pytest.raises(AttributeError, match=f"Use .*{pointer}"):
        getattr(qp, name)


@pytest.mark.parametrize("call", [qp.lppd, qp.link, qp.sim, qp.predict])
def test_gaps_are_all_named_and_only_predict_offers_to_leave_them(fit, call):
    message = message_of(call, fit, {"g": [None, data()["g"].iloc[0]], "x": [1, None], "y": 0})
    assert "'g' has a missing value in row 0. There are gaps in 'x' too." in message
    assert ("missing=" in message) == (call is qp.predict)


def test_groups_is_offered_for_group_effects_only(fit):
    new = {"g": ["zzz"], "x": 0}
    assert "groups=" not in message_of(qp.link, fit, new)
    scaled = qp.quap("y ~ normal(z[g]*tau, 1); z ~ normal(0, 1); tau ~ exponential(1)", data())
    for multilevel in (fitted("centred"), scaled):
        assert "groups=" in message_of(qp.link, multilevel, new)
