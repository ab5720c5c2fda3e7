"""Differential equations: ``d(H)/d(t) = rate`` and ``H(start) = value`` together define H at each row's time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from quappy.errors import ModelError, listing, suggest
from quappy.syntax.tree import Call, Chain, Expression, Index, Name, Number, Statement, Unary


@dataclass(frozen=True)
class Equation:
    state: Name
    time: Name
    start: Expression
    rate: Statement
    initial: Statement

    def as_definition(self) -> Statement:
        """A stand-in that names all that the state depends on, for passes that look only at names."""
        parts = [self.time, self.start, self.rate.right, self.initial.right]
        return Statement(self.state, Call(self.rate.span, Name(self.rate.span, "c"), parts, []), tilde=False)


def split_equations(statements: Sequence[Statement]) -> tuple[list[Equation], list[Statement]]:
    """The equations in the order of their states' names, and the other statements."""
    rates: dict[str, tuple[Name, Name, Statement]] = {}
    for statement in statements:
        if (derivative := _derivative(statement)) is not None:
            state, time = derivative
            if state.name in rates:
                raise ModelError(f"{state.name!r} has two rates.", statement.left.span, "Add them up in one statement.")
            rates[state.name] = state, time, statement
    initials: dict[str, tuple[Expression, Statement]] = {}
    for name, start, statement in _starting_values(statements, list(rates)):
        if name in initials:
            raise ModelError(
                f"{name!r} has two starting values.", statement.left.span, "Keep one. Later values are outcomes."
            )
        initials[name] = start, statement
    equations = []
    for name, (state, time, rate) in rates.items():
        if name not in initials:
            start_text = next((start.span.text for start, _ in initials.values()), "0")
            raise ModelError(
                f"{name!r} has a rate but no starting value.",
                rate.left.span,
                f"Write {name}({start_text}) = {name}0, with the time at which it starts, and give {name}0 a prior.",
            )
        equations.append(Equation(state, time, initials[name][0], rate, initials[name][1]))
    _refuse_two_times(equations)
    own = {statement for each in equations for statement in (each.rate, each.initial)}
    return sorted(equations, key=lambda each: each.state.name), [each for each in statements if each not in own]


def with_states_as_definitions(statements: Sequence[Statement]) -> list[Statement]:
    equations, others = split_equations(statements)
    return [*others, *(each.as_definition() for each in equations)]


def _derivative(statement: Statement) -> tuple[Name, Name] | None:
    """The state and the time, if the left side is a derivative."""
    match statement.left:
        case Chain(
            _, [Call(_, Name(_, "d"), [Name() as state], []), Call(_, Name(_, "d"), [Name() as time], [])], ["/"]
        ):
            _refuse_tilde(statement, "A rate has no noise of its own. Put the noise in the outcome's distribution.")
            return state, time
        case Chain(span, [Call(_, Name(_, "d"), [Index(_, Name(_, name))], []), _], ["/"]):
            raise ModelError(
                "A state takes no index.",
                span,
                f"Write d({name}) and {name}. If its rate or starting value has an index, each label has its own.",
            )
        case Chain(span, [first, second], ["/"]) if not statement.tilde:
            texts = [part.span.text for part in (first, second)]
            if all(text.startswith("d") and len(text) > 1 for text in texts):
                state_text, time_text = (text[1:].strip("() ") for text in texts)
                is_plain = state_text.isidentifier() and time_text.isidentifier()
                raise ModelError(
                    "A derivative needs the name of a state and the name of a column, each in brackets.",
                    span,
                    f"Write d({state_text})/d({time_text})."
                    if is_plain
                    else "Write d(x)/d(t). For a second derivative, add a state: d(x)/d(t) = v and d(v)/d(t) = ...",
                )
    return None


def _starting_values(
    statements: Sequence[Statement], states: Sequence[str]
) -> Iterator[tuple[str, Expression, Statement]]:
    for statement in statements:
        match statement.left:
            case Call(_, Name(_, name), [start], []) if name in states:
                _refuse_tilde(statement, f"Write {statement.left.span.text} = {name}0, and give {name}0 the prior.")
                yield name, start, statement
            case Call(span, Name(_, name), [Number() | Unary(_, _, Number())], []) if not statement.tilde:
                raise ModelError(
                    f"{name!r} has a starting value but no rate.",
                    span,
                    suggest(name, states, f"Write d({name})/d(t) = ..."),
                )


def _refuse_tilde(statement: Statement, remedy: str) -> None:
    if statement.tilde:
        raise ModelError(f"{statement.left.span.text} takes '=', not a distribution.", statement.span, remedy)


def _refuse_two_times(equations: Sequence[Equation]) -> None:
    for each in equations:
        if each.time.name != equations[0].time.name:
            raise ModelError(
                f"The equations have two time columns, {listing([equations[0].time.name, each.time.name])}.",
                each.time.span,
                "Put all times in one column. For outcomes at different times, choose rows: y | kind == 1 ~ ...",
            )
