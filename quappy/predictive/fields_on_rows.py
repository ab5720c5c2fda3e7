"""What structures need beyond a block of rows: each is worked out once for all rows, when it is first asked for."""

from collections.abc import Callable, Mapping, Sequence
from threading import RLock
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.data.source import Source
from quappy.errors import DataError
from quappy.graph.node import Node
from quappy.language.leaves import Element, Product, parameters_in
from quappy.language.spec import Density
from quappy.model.field_matrices import on_rows, over_rows
from quappy.model.fields import covariance_of, row_field
from quappy.model.model import Model
from quappy.options import check_output
from quappy.predictive.evaluator import Block, Evaluator
from quappy.predictive.field_draws import Extension, FieldRows
from quappy.structures.covariance import Covariance
from quappy.structures.records import Structure


class FieldsOnRows:
    """`source` is the new data, if there is any. Unless draws are joint, a row's depend on no other row."""

    def __init__(
        self,
        model: Model,
        evaluator: Evaluator,
        source: Source | None,
        nodes: Sequence[Node],
        groups: Mapping[str, str],
        entropy: int,
        *,
        is_joint: bool,
    ) -> None:
        self.model = model
        self.evaluator = evaluator
        self.source = source
        self.is_joint = is_joint
        self._known: dict[Any, Array] = {}
        self._lock = RLock()
        self._rows: dict[Element | Product, FieldRows] = {}
        evaluator.fields = self
        leaves = parameters_in(nodes)
        # Parents come first, so that one field can be the mean of another.
        for name in model.learned.fields:
            if own := [leaf for leaf in leaves if leaf.name == name]:
                self._rows |= Extension(model, evaluator, name, groups, entropy, is_joint).rows(own)

    def extends(self, leaf: Element | Product) -> bool:
        return leaf in self._rows

    def values(self, leaf: Element | Product, block: Block) -> Array:
        return self._rows[leaf].at(block.numbers, self.evaluator.points)

    def log_density(self, likelihood: Density, block: Block) -> Array:
        """Of each row's outcome, given the others."""

        def compute(own: Block, field: Covariance | None, scalars: list[Any]) -> Array:
            assert isinstance(likelihood.outcome, Node)
            residuals = own.value(likelihood.outcome - likelihood.argument_nodes[0])
            if field is not None:
                return field.given_the_others(residuals, scalars)
            variances = self._variances(likelihood, None, scalars)
            return -0.5 * (residuals**2 / variances + np.log(2 * np.pi * variances))

        return self._once("log density", likelihood, block, compute)

    def residuals(self, likelihood: Density, block: Block) -> Array:
        """Simulated, around the mean."""

        def compute(own: Block, field: Covariance | None, scalars: list[Any]) -> Array:
            rng = own.rng(likelihood)
            if field is not None and self.is_joint and isinstance(rng, np.random.Generator):
                return field.sample(rng, scalars, own.shape[1])
            return np.sqrt(self._variances(likelihood, field, scalars)) * rng.standard_normal(own.shape)

        return self._once("residuals", likelihood, block, compute)

    def _once(self, what: str, likelihood: Density, block: Block, compute: Callable[..., Array]) -> Array:
        rows = self.evaluator.reader.rows_where(likelihood.condition)
        key = (what, likelihood.span, likelihood.names)
        with self._lock:
            if key not in self._known:
                check_output(self.evaluator.draws, len(rows), "Use fewer draws.")
                own = Block(self.evaluator, rows)
                scalars = own.values(likelihood.argument_nodes[1:])
                values = np.broadcast_to(compute(own, self._field(likelihood, rows), scalars), own.shape)
                if np.isnan(values).any():
                    raise DataError("For some draws, the covariance is not positive definite.", likelihood.span)
                self._known[key] = values
        return self._known[key][np.searchsorted(rows, block.numbers)]

    def _field(self, likelihood: Density, rows: Array) -> Covariance | None:
        """None for new rows that come without their matrices."""
        assert isinstance(likelihood.family, Structure)
        reader, source, names = self.evaluator.reader, self.source, likelihood.family.matrices
        if source is None:
            return row_field(likelihood, reader.where(likelihood.condition))
        if not any(name in source for name in names):
            return None
        table = reader.table
        index = source.index_of([name for name in sorted(source.names) if name in table])
        facts = {name: on_rows(name, likelihood, source, index, table.index) for name in names}
        return covariance_of(
            likelihood, [over_rows(name, facts[name], table.index, likelihood.span) for name in names], rows
        )

    def _variances(self, likelihood: Density, field: Covariance | None, scalars: list[Any]) -> Array:
        """A row without a place in the matrices has the variance that all fitted rows had, if they had one."""
        family = likelihood.family
        assert isinstance(family, Structure)
        assert family.formula is not None
        if field is not None:
            diagonals = field.measure(field.sites[:, None], field.sites[:, None])
        else:
            diagonals = [1.0, *(self.model.learned.facts.get(f"diagonal:{name}") for name in family.matrices)]
        if absent := [name for name, each in zip(family.matrices, diagonals[1:], strict=True) if each is None]:
            raise DataError(
                f"The variance of a new row depends on its place in {absent[0]!r}.",
                likelihood.span,
                "Put the matrix of the new rows in the data.",
            )
        return family.formula.value(*diagonals)(*scalars)[0]
