"""Expressions of a model as functions of its unconstrained coordinates, with their gradients, for many points."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.density.design import design_of
from quappy.density.form import Affine, input_slot, predictor_slot, split
from quappy.density.many_points import StackedDesigns, as_column
from quappy.graph.codegen import generate
from quappy.graph.derivative import gradients
from quappy.graph.node import ONE, ZERO, Node
from quappy.model.reader import Reader
from quappy.transforms.constraints import NO_ELEMENTS, Constraints


class RowFunctions:
    """Values broadcast to rows x points."""

    def __init__(self, nodes: Sequence[Node], reader: Reader, size: int, constraints: Constraints) -> None:
        form = split(tuple(nodes))
        # Where no node has a parameter, an empty predictor keeps the shapes.
        affines = form.predictors or [Affine(ZERO, ())]
        self.designs = StackedDesigns([design_of(affine, reader, size) for affine in affines], size)
        self.elements, self.constraints = constraints.around(self.designs.elements)
        self.parents = self.elements if form.predictors else NO_ELEMENTS
        self.used = np.searchsorted(self.elements, self.designs.elements)
        slots = [predictor_slot(k) for k in range(len(affines))]
        slopes = {
            (output, slots.index(slot)): slope
            for output, gradient in enumerate(gradients(form.skeleton))
            for slot, slope in gradient.items()
        }
        self.slopes = [(*key, slope is ONE) for key, slope in slopes.items()]
        program = generate([*form.skeleton, *slopes.values()], [*map(input_slot, range(len(form.inputs)))], slots)
        self.run = program(*(as_column(reader.value(node)) for node in form.inputs))
        self.count = len(nodes)

    def forward(self, u: Array) -> tuple[Sequence[Any], Any]:
        """The nodes' values, and a tape for `pull_back`."""
        own = u[:, self.elements]
        stacked, predictors = self.designs.predictors(self.constraints.constrain(own).T[self.used])
        results = self.run(*predictors)
        return results[: self.count], (own, stacked.shape, results[self.count :])

    def pull_back(self, tape: Any, adjoints: Sequence[Array], gradient: Array) -> None:
        """Add to `gradient`, given the derivative in each node's value, as rows x points."""
        own, shape, slopes = tape
        stacked = np.zeros(shape)
        for (output, predictor, is_unit), slope in zip(self.slopes, slopes, strict=True):
            share = adjoints[output] if is_unit else adjoints[output] * slope
            span = self.designs.spans[predictor]
            stacked[span] += share.sum(axis=0) if span.stop - span.start == 1 else share
        natural = np.zeros(own.shape, order="F")
        natural.T[self.used] = self.designs.transposed @ stacked
        pulled = self.constraints.gradient(own, natural, False)
        if self.constraints.with_spares:
            # The gradient of the spare coordinates' own density is counted elsewhere.
            pulled -= self.constraints.gradient(own, np.zeros_like(natural), False)
        gradient[:, self.elements] += pulled
