"""Stan's matrix code, as ulam passes it through: an error that shows the shorter form, in the user's own names."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from quappy.errors import ModelError
from quappy.language.declarations import introduced
from quappy.syntax.tree import Call, Chain, Expression, Index, Name, Statement, calls_in, parts_of


@dataclass(frozen=True)
class _Text:
    statements: Sequence[Statement]

    def parts(self) -> Iterator[tuple[Statement, Expression]]:
        return ((statement, part) for statement in self.statements for part in parts_of(statement.right))

    def calls(self, *functions: str) -> list[tuple[Statement, Call]]:
        return [(s, part) for s, part in self.parts() if isinstance(part, Call) and part.function.name in functions]

    def about(self, name: str) -> Statement | None:
        """The statement that has this name on its left."""
        return next((s for s in self.statements if name in (each.name for each in introduced(s.left))), None)


def refuse_stan_code(statements: Sequence[Statement]) -> None:
    """The first form in the table is reported, because its shorter form does away with the later ones."""
    text = _Text(statements)
    found = {call.function.name: (each, call) for each in reversed(statements) for call in calls_in(each.right)}
    for function, advise in _ADVICE.items():
        if function in found:
            statement, call = found[function]
            raise ModelError(
                f"{function} is not part of the language, which has a shorter form.",
                call.function.span,
                advise(text, statement, call),
            )
    for function, (statement, call) in found.items():
        if function.endswith("_rng"):
            raise ModelError(
                "A model draws no random numbers of its own.",
                call.function.span,
                f"Remove the statement for {_name(statement)}. After fitting, qp.sim(fit) simulates the outcome.",
            )
    for statement in statements:
        declaration = statement.declaration
        if declaration and declaration.kind in ("cholesky_factor_corr", "cov_matrix") and statement.tilde:
            raise ModelError(f"A parameter cannot be a {declaration.kind}.", declaration.span, _CORRELATED)


_CORRELATED = (
    "Write correlated effects as v[g, j] ~ multi_normal(0, Rho, tau), with Rho ~ lkj_corr(2). "
    "They need no non-centred form."
)


_BY_ELEMENT = "A statement works element by element, so index the parameters: a[g, j], or a[g, 1] for one column."


def _name(statement: Statement) -> str:
    names = introduced(statement.left)
    return names[0].name if names else statement.left.span.text


def _declared(statement: Statement) -> str:
    return f"{statement.declaration.span.text}:{_name(statement)}" if statement.declaration else _name(statement)


def _arguments(call: Call) -> list[str]:
    return [argument.span.text for argument in call.positional]


def _noncentred(text: _Text, statement: Statement, call: Call) -> str:
    if len(call.positional) != 3 or call is not statement.right:
        return _CORRELATED
    scales, factor, scores = _arguments(call)
    converted = [s for s, each in text.calls("Chol_to_Corr") if _arguments(each) == [factor]]
    correlation = _name(converted[0]) if converted else factor
    prior = text.about(factor)
    eta = ", ".join(_arguments(prior.right)) if prior and isinstance(prior.right, Call) else "..."
    needless = [scores, factor, *map(_name, converted)]
    return (
        f"Write {_declared(statement)} ~ multi_normal(0, {correlation}, {scales}) and {correlation} ~ lkj_corr({eta}), "
        f"and remove the other statements for {', '.join(needless)}. They need no non-centred form."
    )


def _gaussian_process(text: _Text, statement: Statement, call: Call) -> str:
    factor, covariance = _name(statement), ", ".join(_arguments(call))
    for user, part in text.parts():
        if part is user.right and isinstance(part, Chain) and part.operators in (["*"], ["@"]):
            left, scores = (operand.span.text for operand in part.operands)
            if left == factor:
                return (
                    f"Write {_declared(user)} ~ multi_normal(0, {covariance}), and remove the statements for "
                    f"{factor} and {scores}. It needs no non-centred form."
                )
    return f"Give the effects the prior multi_normal(0, {covariance}). They need no non-centred form."


def _monotonic(text: _Text, statement: Statement, call: Call) -> str:
    padded, arguments = _name(statement), _arguments(call)
    for _, total in text.calls("sum"):
        match total.positional:
            case [Index(_, Name(_, name), [Chain(_, [first, last], [":"])])] if name == padded:
                if first.span.text == "1" and len(arguments) == 2 and arguments[0] == "0":
                    return (
                        f"Write monotonic({last.span.text}, {arguments[1]}) for {total.span.text}, "
                        f"and remove the statement for {padded}."
                    )
    return "A vector cannot be built from parts. List single values as c(a, b), or give each part its own name."


def _imputation(text: _Text, statement: Statement, call: Call) -> str:
    if len(call.positional) != 2:
        return 'Use the column itself, give it a likelihood, and pass missing="impute".'
    column, gaps = _arguments(call)
    return (
        f'Remove this statement, write {column} for {_name(statement)}, and pass missing="impute". '
        f"{column} needs a likelihood of its own, and {gaps} needs no prior."
    )


def _joint_outcome(text: _Text, statement: Statement, call: Call) -> str:
    name = _name(statement)
    if call is statement.right and any(each.tilde and _name(each) == name for each in text.statements):
        return f"Write c({', '.join(_arguments(call))}) for {name}, and remove the statement that defines {name}."
    return _BY_ELEMENT


def _covariance(text: _Text, statement: Statement, call: Call) -> str:
    if len(call.positional) != 2:
        return _CORRELATED
    correlation, scales = _arguments(call)
    return f"Give multi_normal the two apart: multi_normal(means, {correlation}, {scales})."


def _noncentred_prior(text: _Text, statement: Statement, call: Call) -> str:
    if len(call.positional) != 2:
        return _CORRELATED
    scales, correlation = _arguments(call)
    return f"Write {statement.left.span.text} ~ multi_normal(0, {correlation}, {scales}), which needs no other form."


def _process_prior(text: _Text, statement: Statement, call: Call) -> str:
    return f"Write {statement.left.span.text} ~ multi_normal(0, cov_{call.span.text})."


def _fixed(remedy: str) -> Callable[[_Text, Statement, Call], str]:
    return lambda text, statement, call: remedy


_ADVICE: dict[str, Callable[[_Text, Statement, Call], str]] = {
    "compose_noncentered": _noncentred,
    "cholesky_decompose": _gaussian_process,
    "append_row": _monotonic,
    "merge_missing": _imputation,
    "quad_form_diag": _covariance,
    "dmvnormNC": _noncentred_prior,
    "GPL2": _process_prior,
    **dict.fromkeys(
        [
            "diag_pre_multiply",
            "multi_normal_cholesky",
            "lkj_corr_cholesky",
            "Chol_to_Corr",
            "multiply_lower_tri_self_transpose",
        ],
        _fixed(_CORRELATED),
    ),
    "dot_product": _fixed("Write X @ w for a matrix of data, or sum(a*b) for two vectors of parameters."),
    "cumulative_sum": _fixed("For the running sum of a simplex, write monotonic(x, delta)."),
    "append_col": _joint_outcome,
    **dict.fromkeys(["to_vector", "to_matrix", "rep_matrix", "diag_matrix", "segment"], _fixed(_BY_ELEMENT)),
}
