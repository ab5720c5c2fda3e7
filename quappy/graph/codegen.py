"""Turn nodes into a NumPy function.

The source holds only generated names, operation names and float literals. No text of a user's can reach it.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from typing import Any, TypeAlias

import numpy as np

from quappy.graph.logits import FROM_ODDS, with_shared_odds
from quappy.graph.node import Node, Output, apply, constant, walk
from quappy.graph.primitives import PRIMITIVES
from quappy.graph.special import with_shared_tables

# Called with the known inputs, it does the work that needs nothing else and returns a function of the variables.
Program: TypeAlias = Callable[..., Callable[..., tuple[Any, ...]]]

_INFIX = {"multiply": " * ", "divide": " / "}
_TERMS_PER_LINE = 50  # Python's compiler recurses once for each term of a sum.


def generate(outputs: Sequence[Node], inputs: Sequence[Node], variables: Sequence[Node]) -> Program:
    namespace: dict[str, Any] = {**PRIMITIVES, "float64": np.float64, "inf": np.inf, "nan": np.nan}
    operations = {node.op for node in walk(outputs)}
    if "tail_table" in operations:
        outputs = with_shared_tables(outputs)
    if {"softplus", "expit"} <= operations:
        outputs = with_shared_odds(outputs)
        namespace |= FROM_ODDS
    if "external" in operations:
        outputs, functions = _with_joint_calls(outputs)
        namespace |= functions
    exec(compile(source_of(outputs, inputs, variables), "<quappy kernel>", "exec"), namespace)
    program: Program = namespace["bind"]
    return program


def _with_joint_calls(roots: Sequence[Node]) -> tuple[list[Node], dict[str, Callable[..., Any]]]:
    """Ask an external function once for all that is wanted of it: one solution has every state and derivative."""
    calls: dict[tuple[Any, ...], tuple[str, list[Output]]] = {}
    new: dict[Node, Node] = {}
    for node in walk(roots):
        args = [new[arg] for arg in node.args]
        if node.op == "external":
            name, wanted = calls.setdefault((node.value.function, *args), (f"call{len(calls)}", []))
            new[node] = apply("pick", apply(name, *args), constant(len(wanted)))
            wanted.append(node.value)
        else:
            new[node] = apply(node.op, *args) if args else node
    functions: dict[str, Callable[..., Any]] = {name: partial(key[0], wanted) for key, (name, wanted) in calls.items()}
    return [new[root] for root in roots], functions | {"pick": lambda results, position: results[int(position)]}


def source_of(outputs: Sequence[Node], inputs: Sequence[Node], variables: Sequence[Node]) -> str:
    names = {node: f"d{i}" for i, node in enumerate(inputs)} | {node: f"x{i}" for i, node in enumerate(variables)}
    signatures = [", ".join(names[node] for node in group) for group in (inputs, variables)]
    order = walk(outputs)
    last_reader: dict[Node, Node | None] = {operand: node for node in order for operand in _operands(node)}
    last_reader |= dict.fromkeys(outputs)
    once: list[str] = []
    each_call: list[str] = []
    released: list[str] = []
    fresh = count()
    for node in order:
        if node.op == "constant":
            names[node] = f"({node.value!r})"
        elif node.args and node in last_reader:
            first, *more = _expressions(node, names)
            # Reusing a name frees its array, which keeps the working set inside the cache.
            name = names[node] = released.pop() if released and node.degree else f"t{next(fresh)}"
            lines = [f"{name} = {first}", *(f"{name} = {name} {terms}" for terms in more)]
            (each_call if node.degree else once).extend(lines)
            spent = [a for a in dict.fromkeys(_operands(node)) if a.degree and a.args and last_reader[a] is node]
            released += [names[operand] for operand in spent]
    results = "".join(f"float64{names[node]}, " if node.op == "constant" else f"{names[node]}, " for node in outputs)
    return "\n".join(
        [
            f"def bind({signatures[0]}):",
            *(f"    {line}" for line in once),
            f"    def run({signatures[1]}):",
            *(f"        {line}" for line in each_call),
            f"        return ({results})",
            "    return run",
        ]
    )


def _operands(node: Node) -> Sequence[Node]:
    """The nodes that a line reads. A sum subtracts its negated terms without computing them."""
    return [arg.args[0] if arg.op == "negative" else arg for arg in node.args] if node.op == "add" else node.args


def _expressions(node: Node, names: dict[Node, str]) -> list[str]:
    operands = [names[operand] for operand in _operands(node)]
    if node.op == "add":
        signed = [
            ("- " if arg.op == "negative" else "+ ") + name for arg, name in zip(node.args, operands, strict=True)
        ]
        signed.sort(key=lambda term: term[0] == "-")
        signed[0] = signed[0].removeprefix("+ ")
        return [" ".join(signed[i : i + _TERMS_PER_LINE]) for i in range(0, len(signed), _TERMS_PER_LINE)]
    if node.op == "negative":
        return [f"-{operands[0]}"]
    return [_INFIX[node.op].join(operands) if node.op in _INFIX else f"{node.op}({', '.join(operands)})"]
