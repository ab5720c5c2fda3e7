"""A logit's softplus(x), expit(x) and expit(-x) from one exponential. Those are most of a logistic kernel's time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from quappy.graph.functions import rewrite
from quappy.graph.node import Node, apply, walk
from quappy.graph.primitives import lesser_odds, softplus_from


def expit_from(x: Any, odds: Any) -> Any:
    # The numerator is 1 on the likelier side, and `odds` on the other.
    return np.maximum(odds, x > 0) / (1.0 + odds)


FROM_ODDS = {"lesser_odds": lesser_odds, "softplus_from": softplus_from, "expit_from": expit_from}
"""Operations that have no derivatives, since they enter only as code is generated."""


def with_shared_odds(roots: Sequence[Node]) -> list[Node]:
    logits = {_unsigned(node.args[0]) for node in walk(roots) if node.op == "softplus"}

    def shared(node: Node) -> Node:
        if node.op not in ("softplus", "expit") or (logit := _unsigned(node.args[0])) not in logits:
            return node
        return apply(f"{node.op}_from", node.args[0], apply("lesser_odds", logit))

    return rewrite(roots, shared)


def _unsigned(x: Node) -> Node:
    return x.args[0] if x.op == "negative" else x
