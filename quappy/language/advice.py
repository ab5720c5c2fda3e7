"""Errors about names, with the remedy that fits how the name was used."""

from collections.abc import Sequence

from quappy.distributions import FAMILIES
from quappy.errors import ModelError, Span, listing, nearest
from quappy.language.spec import Scope
from quappy.syntax.tree import Name

GAP_REMEDY = 'Pass missing="impute" or missing="drop", or add a column that flags the gaps.'
SCALE_WORDS = ("sigma", "σ", "tau", "τ", "sd", "scale")


def needs_index(name: str, keys: Sequence[object], span: Span, *, has_matrix: bool = False) -> ModelError:
    indexed = f"{name}[{', '.join(map(str, keys))}]"
    return ModelError(
        f"{name!r} has one value for each label, but is used here without an index.",
        span,
        f"Write X @ {name} for the product, or {indexed} for one element." if has_matrix else f"Write {indexed}.",
    )


def unknown_name(name: Name, scope: Scope) -> ModelError:
    word = name.name
    if any(character in "²³" for character in word):
        remedy = "Write a power as x^2."
    elif (match := nearest(word, [*scope.kinds, *scope.parameters, *scope.definitions])) is not None:
        remedy = f"Did you mean {'the column ' * (match in scope.kinds)}{_as_written(match)}? If not, give it a prior."
    else:
        prior = "exponential(1)" if word.startswith(SCALE_WORDS) else "normal(0, 1)"
        remedy = f"If it is a parameter, give it a prior, as in {name.span.text} ~ {prior}. "
        remedy += f'If it is a fixed number, pass constants={{"{word}": ...}}.{_columns(scope)}'
    if word in FAMILIES and word not in ("beta", "beta2", "gamma", "gamma2"):
        remedy = f"A distribution takes its arguments in round brackets: {word}(...)."
    return ModelError(f"{word!r} is not in the data and has no prior.", name.span, remedy)


def unknown_index(name: Name, scope: Scope) -> ModelError:
    match = nearest(name.name, scope.kinds)
    remedy = f'An index is a column of the data, or a label in quotes: ["{name.name}"].{_columns(scope)}'
    return ModelError(
        f"The index {name.name!r} is not in the data.",
        name.span,
        f"Did you mean the column {_as_written(match)}?" if match else remedy,
    )


def misplaced_text(span: Span) -> ModelError:
    remedy = 'Use it as a["label"] or column == "label". A column\'s name goes in `backticks`.'
    if span.text[1:-1].endswith(")"):
        remedy = f"If it is Stan's code, as ulam takes it, remove the quotes. If not: {remedy}"
    return ModelError("Text in quotes is a label, not a number.", span, remedy)


def unknown_comparand(name: Name, scope: Scope) -> ModelError:
    if name.name in ("NA", "NaN", "nan", "None"):
        return ModelError("A gap cannot be compared.", name.span, GAP_REMEDY)
    remedy = f'If it is a label, put it in quotes: "{name.name}".'
    if match := nearest(name.name, scope.kinds):
        remedy += f" Or did you mean the column {_as_written(match)}?"
    return ModelError(f"{name.name!r} is not in the data.", name.span, remedy)


def not_in_the_data(name: str, span: Span, scope: Scope, consequence: str) -> ModelError:
    match = nearest(name, scope.kinds)
    remedy = f"If it is the outcome, add it to the data, or correct its name.{_columns(scope)}"
    return ModelError(
        f"{name!r} is not in the data, which makes it a parameter. {consequence}",
        span,
        f"Did you mean the column {_as_written(match)}?" if match else remedy,
    )


def _as_written(name: str) -> str:
    return repr(name) if name.replace(".", "_").isidentifier() else f"`{name}`, with the backticks"


def _columns(scope: Scope) -> str:
    if len(scope.kinds) == 1 and (separators := set(";\t|") & set(only := next(iter(scope.kinds)))):
        return f"\nThe data has one column, {only[:60]!r}. Read the file with sep={min(separators)!r}."
    return f"\nThe data has {listing(sorted(scope.kinds), 12)}." if scope.kinds else ""
