"""How a posterior shows itself in a terminal and in a notebook."""

import html
import textwrap
from dataclasses import dataclass

import numpy as np
import pandas as pd

from quappy.arrays import Array
from quappy.language.leaves import Element
from quappy.language.spec import flatten
from quappy.model.groups import Groups
from quappy.model.model import Model

_MOST_LINES = 24
_MOST_ROWS = 16
_MOST_LEADING_ROWS = 30
_SCALE, _CORRELATION, _FIXED_EFFECT, _GROUP_EFFECT = range(4)


@dataclass(frozen=True)
class Description:
    headline: str
    text: str
    rows: int
    names: list[str]
    means: Array
    sds: Array
    shown: Array
    """The elements in the table, in its order."""


def leading_elements(model: Model, groups: Groups | None) -> Array:
    """A multilevel fit leads with its scales, correlations and fixed effects, and its group effects get any room left.

    Vectors share the room by turns, so that a long one cannot push another out.
    """
    parameters = model.layout.parameters.values()
    sizes = [parameter.size for parameter in parameters]
    ranks = np.repeat([_rank(parameter.name, model, groups) for parameter in parameters], sizes)
    turns = np.concatenate([np.arange(size) for size in sizes])
    is_effect = ranks == _GROUP_EFFECT
    count = np.clip(np.count_nonzero(~is_effect), _MOST_ROWS, _MOST_LEADING_ROWS) if groups else _MOST_ROWS
    chosen = np.sort(np.lexsort([turns, is_effect])[:count])
    return chosen[np.argsort(ranks[chosen], kind="stable")]


def _rank(name: str, model: Model, groups: Groups | None) -> int:
    if groups is None:
        return _FIXED_EFFECT
    if name in groups.effects:
        return _GROUP_EFFECT
    if name in model.spec.scope.correlations:
        return _CORRELATION
    is_residual_scale = any(
        isinstance(node.value, Element) and node.value.name == name
        for likelihood in model.spec.likelihoods
        for node in flatten(likelihood.arguments[position] for position in likelihood.family.spread)
    )
    return _SCALE if name in groups.scales or is_residual_scale else _FIXED_EFFECT


def as_text(description: Description) -> str:
    title, text, table, footer = _parts(description)
    return "\n\n".join(filter(None, [title, textwrap.indent(text, "    "), table.to_string(), footer]))


def as_html(description: Description) -> str:
    title, text, table, footer = _parts(description)
    # The classes keep MathJax from reading a user's dollar signs.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{html.escape(title)}</strong></p>'
        f"<pre>{html.escape(text)}</pre>{table.to_html(escape=True, border=0)}<p>{html.escape(footer)}</p></div>"
    )


def to_precision(value: float, sd: float) -> str:
    """A value with as many digits as show three of its sd."""
    if not 0 < sd < np.inf:
        return f"{value:.4g}"
    decimals = 2 - int(np.floor(np.log10(sd)))
    if -6 < decimals < 9 and abs(value) < 1e15:
        return f"{value:z.{max(decimals, 0)}f}"
    digits = decimals + np.floor(np.log10(abs(value))) if 0 < abs(value) < np.inf else 2
    return f"{value:.{int(np.clip(digits, 2, 16))}e}"


def _parts(description: Description) -> tuple[str, str, pd.DataFrame, str]:
    rows = description.rows
    names = description.names
    title = description.headline + (f", {rows:,} row{'s' * (rows != 1)}" if rows else "")
    lines = [line.rstrip() for line in textwrap.dedent(description.text.lstrip("\ufeff")).splitlines() if line.strip()]
    lines = [line if len(line) <= 116 else line[:113] + "..." for line in lines[: _MOST_LINES + 1]]
    text = "\n".join(lines[:_MOST_LINES] + ["..."] * (len(lines) > _MOST_LINES))
    shown = description.shown
    cells = [
        [to_precision(value, description.sds[i]) for value in (description.means[i], description.sds[i])] for i in shown
    ]
    hidden = len(names) - len(shown)
    footer = f"and {hidden:,} more, which precis shows" if hidden else ""
    return title, text, pd.DataFrame(cells, [names[i] for i in shown], ["mean", "sd"]), footer
