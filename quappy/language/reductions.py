"""Lower the functions that combine many values: summaries of data, reductions of a vector, and `monotonic`."""

from dataclasses import replace

from quappy.errors import ModelError, Span
from quappy.graph.node import Node, constant, given, variable
from quappy.language.calls import match_arguments
from quappy.language.instances import note_leaves
from quappy.language.leaves import EVERY, Across, Column, Element, Lookup, Summary, columns_in
from quappy.language.lowerer import Lowerer, WholeVectors
from quappy.language.spec import Counted, Size, Vector
from quappy.syntax.tree import OUTCOME, Blank, Call, Expression, Index, Name, names_in

_REDUCTIONS = ("sum", "mean", "min", "max")
_DEEPEST = 10  # Unrolling recurses. The largest z-score of a vector needs 3.


def lower_summary(lowering: Lowerer, call: Call) -> Node:
    name = call.function.name
    _refuse_outcome_in(call)
    if name in ("min", "max") and len(call.positional) > 1:
        raise ModelError(
            f"{name} summarises one column.", call.span, f"To compare values row by row, write p{name}(a, b)."
        )
    # The fitted rows are complete, so R's na.rm changes nothing.
    bare = replace(call, keywords=[pair for pair in call.keywords if pair[0].name != "na.rm"])
    if len(call.positional) > 1:
        match_arguments(bare, ["x"], ["x"])
    matched = match_arguments(bare, ["x", "by"], ["x"])
    stand_ins = [key for key in lowering.placeholders if key not in lowering.scope.kinds]
    if name in _REDUCTIONS and "by" not in matched:
        with lowering.taking_whole(_vectors_in(lowering, matched["x"])) as vectors:
            x = lowering.node(matched["x"])
        if x.degree:
            return _reduction(lowering, call, x, vectors)
        stand_ins += [key.name for key in vectors.keys]
    else:
        x = data_operand(lowering, call, matched["x"])
    stand_ins += [key.name for key in lowering.whole.keys] if lowering.whole else []
    if stand_ins and any(column in stand_ins for column in columns_in([x])):
        raise ModelError(
            f"{name} of data is taken over the rows, so it cannot use an index that is no column.",
            call.span,
            "Index by a column of the data.",
        )
    by = _label_columns(lowering, matched["by"]) if "by" in matched else ()

    def frozen(kind: str) -> Node:
        summary = Summary(kind, x, by)
        lowering.scope.frozen.setdefault(summary, call.span)
        if not by:
            return given(summary)
        leaf = Lookup(summary, tuple(map(Column, by)))
        lowering.scope.spans.setdefault(leaf, call.span)
        return given(leaf)

    if name == "standardize":
        return (x - frozen("mean")) / frozen("sd")
    return (x - frozen("min")) / (frozen("max") - frozen("min")) if name == "normalize" else frozen(name)


def data_operand(lowering: Lowerer, call: Call, expression: Expression) -> Node:
    _refuse_outcome_in(call)
    operand = lowering.node(expression)
    if operand.degree:
        raise ModelError(
            f"{call.function.name} works on data, but this uses {lowering.first_unknown(operand)}.",
            expression.span,
            "Write the formula out, or summarise qp.draws(fit, ...) after fitting.",
        )
    return operand


def _refuse_outcome_in(call: Call) -> None:
    """What is frozen is known by its text, and !Y is another column in each likelihood."""
    for name in names_in(call):
        if name.name == OUTCOME:
            raise ModelError(f"{call.function.name} cannot take {OUTCOME}.", name.span, "Write the column's name.")


def _label_columns(lowering: Lowerer, by: Expression) -> tuple[str, ...]:
    listed = by.positional if isinstance(by, Call) and by.function.name == "c" and by.positional else [by]
    names = []
    for expression in listed:
        key = lowering.key(expression)
        if not isinstance(key, Column) or key.name not in lowering.scope.kinds:
            raise ModelError("by takes a column of the data.", expression.span, "Write by=g, or by=c(g, h).")
        names.append(key.name)
    return tuple(names)


def _vectors_in(lowering: Lowerer, operand: Expression) -> WholeVectors:
    """Cutpoints and the scales of a multi_normal are never written with an index, so only this shows them."""
    return WholeVectors(lowering.depth, takes_all=lowering.is_parameter(operand))


def _reduction(lowering: Lowerer, call: Call, operand: Node, vectors: WholeVectors) -> Node:
    name = call.function.name
    if not vectors.keys:
        unknown = lowering.first_unknown(operand)
        raise ModelError(
            f"{name} takes data or a whole vector, but here it has {unknown} and no whole vector.",
            call.span,
            f"Write a vector without its index: {name}(a). For a {name} over the rows, summarise qp.link(fit).",
        )
    return _across(lowering, Across(name, operand, vectors.keys), call.span)


def _across(lowering: Lowerer, leaf: Across, span: Span) -> Node:
    if leaf.depth > _DEEPEST:
        raise ModelError(
            f"Reductions of vectors are nested more than {_DEEPEST} deep here.",
            span,
            "Take the vectors from qp.draws, and reduce them with NumPy.",
        )
    lowering.scope.spans.setdefault(leaf, span)
    return variable(leaf)


def size_of(lowering: Lowerer, size: Expression) -> Size:
    scope = lowering.scope
    if absent := [name for name in names_in(size) if scope.lacks(name.name)]:
        raise ModelError(
            f"The size {absent[0].name!r} is not in the data.",
            absent[0].span,
            f'Pass constants={{"{absent[0].name}": ...}}, or write the number.',
        )
    count = lowering.node(size)
    if count.degree or any(scope.kinds.get(column) != "scalar" for column in columns_in([count])):
        raise ModelError("A size must be one fixed number.", size.span, "Write a number, or a constant's name.")
    return Size(size.span, count)


def each_of(lowering: Lowerer, operand: Node, span: Span, along: str | None = None, kind: str = "each") -> tuple[Node]:
    """A vector argument, with an item for every label of the operand's key EVERY."""
    node = variable(Across(kind, operand, (EVERY,), along))
    note_leaves(lowering.scope, [node], span)
    return (node,)


def whole_parameter(lowering: Lowerer, expression: Expression) -> Node | None:
    """Any element along the last axis of ``p`` or ``p[g]``. None if the expression is not a parameter."""
    base, keys = (expression.base, expression.keys) if isinstance(expression, Index) else (expression, [])
    if not (isinstance(base, Name) and lowering.is_parameter(base)):
        return None
    written = [key for key in keys if not isinstance(key, Blank)]
    return lowering.element(base.name, (*map(lowering.key, written), EVERY), expression.span)


def whole_vector(value: Vector) -> Element | None:
    """The parameter that a vector lists all of, as ``softmax(s)`` does."""
    leaf = value.items[0].value
    return leaf.operand.value if isinstance(leaf, Across) and leaf.kind == "each" else None


def whole_simplex(lowering: Lowerer, expression: Expression) -> Node | None:
    names = names_in(expression)
    return whole_parameter(lowering, expression) if names and names[0].name in lowering.scope.simplexes else None


def shares_of(lowering: Lowerer, expression: Expression, count: int) -> tuple[Node, ...] | None:
    """The `count` shares of a simplex, or None if the expression is not one."""
    share = whole_simplex(lowering, expression)
    if share is None:
        return None
    name = share.value.name
    keys = share.value.keys[:-1]
    if count == 2 and keys and not isinstance(keys[-1], Column) and lowering.scope.ranks[name] == len(keys):
        raise ModelError(
            f"{expression.span.text} could be one share of {name!r}, or a simplex of its own.",
            expression.span,
            f"Give the mixture all of {name}, whose first share is the chance of the first component.",
        )
    return numbered_elements(lowering, share.value, count, expression.span)


def numbered_elements(lowering: Lowerer, vector: Element, count: int, span: Span) -> tuple[Node, ...]:
    """Those of a parameter whose last key is EVERY, and which must be that long."""
    lowering.scope.lengths[vector.name].append(Size(span, constant(count)))
    return tuple(lowering.element(vector.name, (*vector.keys[:-1], label), span) for label in range(1, count + 1))


def lower_monotonic(lowering: Lowerer, call: Call) -> Node:
    matched = match_arguments(call, ["x", "delta"], ["x", "delta"])
    x, steps = matched["x"], whole_simplex(lowering, matched["delta"])
    if steps is None or not (isinstance(x, Name) and lowering.is_column(x)):
        for argument in matched.values():
            lowering.value(argument)
        raise ModelError(
            "monotonic takes a column of ordered labels, and a simplex.",
            call.span,
            "Write b*monotonic(x, delta), and delta ~ dirichlet(2).",
        )
    assert isinstance(steps.value, Element)
    lowering.scope.counted.append(Counted(call.span, lowering.column(x), True, steps.value.name))
    return _across(lowering, Across("monotonic", steps, (EVERY,), column=x.name), call.span)
