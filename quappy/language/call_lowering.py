"""Lower a call of one of the language's functions."""

from quappy import limits
from quappy.errors import ModelError, refuse_slip
from quappy.graph import functions as fn
from quappy.graph.node import Node, constant
from quappy.language import calls
from quappy.language.advice import misplaced_list
from quappy.language.family_functions import lower_log_probability
from quappy.language.foreign_names import unknown_function
from quappy.language.leaves import Spline
from quappy.language.lowerer import Lowerer
from quappy.language.reductions import data_operand, each_of, lower_monotonic, lower_summary, whole_parameter
from quappy.language.spec import Value, Vector
from quappy.language.structure_names import misplaced_covariance
from quappy.structures.records import COVARIANCE_FUNCTIONS
from quappy.syntax.tree import Call


def lower_call(lowering: Lowerer, call: Call) -> Value:
    name = call.function.name
    if calls.family_of(call):
        raise ModelError(
            f"The distribution {name!r} cannot be part of an expression.",
            call.function.span,
            f"Give it a statement of its own, as in z ~ {name}(...), and use z here."
            if lowering.outcome is None
            else f"For its log-density, write {name}_lpdf(!Y | ...).",
        )
    if name in calls.ELEMENTWISE:
        return calls.ELEMENTWISE[name](lowering.node(calls.match_arguments(call, ["x"], ["x"])["x"]))
    if name in calls.SUMMARIES:
        return lower_summary(lowering, call)
    if name in (*calls.EXTREMES, "c", "softmax"):
        return _variadic(lowering, call)
    if name == "log":
        matched = calls.match_arguments(call, ["x", "base"], ["x"])
        logarithm = fn.log(lowering.node(matched["x"]))
        return logarithm / fn.log(lowering.node(matched["base"])) if "base" in matched else logarithm
    if name == "pnorm":
        nodes = {key: lowering.node(x) for key, x in calls.match_arguments(call, ["q", "mean", "sd"], ["q"]).items()}
        return fn.ndtr((nodes["q"] - nodes.get("mean", 0)) / nodes.get("sd", 1))
    if name == "ifelse":
        matched = calls.match_arguments(call, ["test", "yes", "no"], ["test", "yes", "no"])
        return fn.where(
            lowering.condition(matched["test"]), lowering.node(matched["yes"]), lowering.node(matched["no"])
        )
    if name == "monotonic":
        return lower_monotonic(lowering, call)
    if name == "rep_vector":
        # One value serves for all wherever a vector is needed.
        return lowering.node(calls.match_arguments(call, ["x", "n"], ["x", "n"])["x"])
    if name == "terms":
        raise ModelError("terms gives a matrix, not a number.", call.span, "Write terms(...) @ w, with a prior for w.")
    if name == "bspline":
        return _spline(lowering, call)
    if (node := lower_log_probability(lowering, call)) is not None:
        return node
    if name in COVARIANCE_FUNCTIONS:
        raise misplaced_covariance(call)
    raise unknown_function(call.function, calls.FUNCTIONS)


def _variadic(lowering: Lowerer, call: Call) -> Value:
    name = call.function.name
    if call.keywords or not call.positional:
        raise ModelError(f"{name} takes one or more values, without keywords.", call.span, f"Write {name}(a, b).")
    if name in calls.EXTREMES:
        return calls.EXTREMES[name]([lowering.node(argument) for argument in call.positional])
    first, *others = call.positional
    if name == "softmax" and not others and (scores := whole_parameter(lowering, first)) is not None:
        return Vector(each_of(lowering, scores, first.span), is_softmax=True)
    if not others and isinstance(inner := lowering.value(first), Vector):
        if inner.is_softmax:
            refuse_slip(misplaced_list(first.span))
        return Vector(inner.items, name == "softmax")
    return Vector(tuple(lowering.node(argument) for argument in call.positional), name == "softmax")


def _spline(lowering: Lowerer, call: Call) -> Spline:
    matched = calls.match_arguments(call, ["x", "knots", "degree"], ["x"])

    def whole(name: str, default: int, lowest: int, highest: int) -> int:
        value = lowering.value(matched[name]) if name in matched else constant(default)
        if (
            isinstance(value, Node)
            and value.op == "constant"
            and value.value.is_integer()
            and lowest <= value.value <= highest
        ):
            return int(value.value)
        raise ModelError(
            f"bspline's {name} must be a whole number from {lowest} to {highest:,}, written in the text.",
            matched[name].span,
            "For any other basis, put the matrix in the data and write B @ w.",
        )

    spline = Spline(
        data_operand(lowering, call, matched["x"]),
        whole("knots", 15, 2, limits.SPLINE_KNOTS),
        whole("degree", 3, 0, 5),
        has_stated_knots="knots" in matched,
    )
    lowering.scope.frozen.setdefault(spline, call.span)
    return spline
