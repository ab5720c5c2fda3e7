"""What cannot be fitted a partition at a time, and why."""

from typing import Any

import numpy as np

from quappy.data.source import Source
from quappy.errors import DataError, ModelError, Span
from quappy.language.leaves import Process, Summary
from quappy.language.spec import Spec
from quappy.model.fields import structured
from quappy.partitioned.statistics import summaries_in

_IN_MEMORY = "Or fit a sample in memory: data.sample(frac=...).compute()."


def refuse_unpartitionable(spec: Spec, source: Source, missing: str) -> None:
    """It depends on the model alone, so what works on a small Dask DataFrame works on a large one."""
    if missing == "impute":
        raise _refusal('missing="impute" would give each gap an element', None, 'Pass missing="drop".')
    if spec.scope.has_row_index:
        span = spec.scope.spans.get(spec.scope.row)
        raise _refusal("This has an element for each row", span, "Use a distribution that has the extra spread in it.")
    for likelihood, _ in structured(spec.likelihoods):
        raise _refusal("This likelihood joins all rows, and is no sum over them", likelihood.span, "Use group effects.")
    for shape in spec.shapes.values():
        if any(isinstance(matrix, Process) for matrix in shape.matrices):
            raise _refusal("gp needs every distinct point at once", shape.span, "Use bspline(x) @ w.")
    for likelihood in spec.likelihoods:
        if likelihood.condition is not None and summaries_in(likelihood.condition):
            cause = "This condition uses a summary, which is not known until the rows have been read"
            raise _refusal(cause, likelihood.span, "Compute it first, and pass it in constants.")
    for what, span in spec.scope.frozen.items():
        if isinstance(what, Summary) and what.by and what.kind == "median":
            raise _refusal("A median by label needs each label's rows in one place", span, "Use the mean.")
    for name, span in spec.needs.spans().items():
        if name in source.constants and _has_rows(source.constants[name]):
            raise DataError(
                f"The constant {name!r} has rows of its own, which cannot be matched with those of the partitions.",
                span,
                "Put it in the Dask DataFrame. For a matrix, name its columns: terms(x1 + x2) @ w.",
            )


def _has_rows(value: Any) -> bool:
    return np.ndim(value) > 0


def _refusal(cause: str, span: Span | None, remedy: str) -> ModelError:
    return ModelError(f"{cause}, so it cannot be fitted to a Dask DataFrame.", span, f"{remedy} {_IN_MEMORY}")
