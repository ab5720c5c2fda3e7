"""Find the labels of every parameter's axes, and the categories that some of them count."""

from dataclasses import dataclass, field

from quappy import limits
from quappy.data.labels import Label, Levels, numbered, pooled, sorted_levels
from quappy.data.table import Table
from quappy.errors import DataError, ModelError, Span, listing
from quappy.language.leaves import Process, Spline
from quappy.language.spec import Axis, Counted, Shape, Size, Spec
from quappy.language.vector_arguments import correlation_labels
from quappy.model.category_labels import categories_of
from quappy.model.layout import Layout, Parameter
from quappy.model.nesting import cells_in
from quappy.model.reader import Reader


def lay_out(spec: Spec, reader: Reader) -> tuple[Layout, dict[str, Levels]]:
    """The layout, and the categories. The reader needs its summaries and look-ups, and no layout."""
    labeller = _Labeller(spec, reader)
    layout = Layout(
        {
            name: tuple(labeller.levels(name, axis) for axis in range(len(shape.axes)))
            for name, shape in spec.shapes.items()
        },
        cells_in(reader.learned.facts),
    )
    for counted in spec.scope.counted:
        if isinstance(counted.size, int):
            labeller.count(counted, counted.size)
    for name, shape in spec.shapes.items():
        for number, axis in enumerate(shape.axes):
            for label, span in axis.literals.items():
                layout[name].check_label(number, label, span)
            for column in axis.columns if shape.labels or shape.matrices or name in spec.scope.term_names else ():
                _check_column(layout[name], column, reader.table, shape.span)
    return layout, labeller.categories


@dataclass
class _Labeller:
    spec: Spec
    reader: Reader
    categories: dict[str, Levels] = field(default_factory=dict)
    known: dict[tuple[str, int], Levels] = field(default_factory=dict)

    def levels(self, name: str, number: int) -> Levels:
        # Without recursion, because a chain of vectors may each take the labels of the last.
        chain = [(name, number)]
        while chain[-1] not in self.known and (like := self.spec.shapes[chain[-1][0]].axes[chain[-1][1]].like):
            chain.append(like)
        for place in reversed(chain):
            if place not in self.known:
                self.known[place] = self._levels(*place)
        return self.known[name, number]

    def count(self, counted: Counted, length: int | None) -> int:
        """Settle a column's categories, and return the length of the vector that goes with them."""
        fewer = 1 if counted.is_ordered else 0
        levels = categories_of(counted, None if length is None else length + fewer, self.reader.table)
        if self.categories.setdefault(counted.column, levels).labels != levels.labels:
            raise ModelError(
                f"{counted.column!r} has other categories here than elsewhere in the model.",
                counted.span,
                "Give it the same number of them everywhere.",
            )
        return len(levels) - fewer

    def _levels(self, name: str, number: int) -> Levels:
        shape = self.spec.shapes[name]
        axis = shape.axes[number]
        if shape.pairs_of and not shape.labels:
            size = len(self.levels(shape.pairs_of, len(self.spec.shapes[shape.pairs_of].axes) - 1))
            # Unrolling refuses a size past the limit, with the reason.
            return Levels(correlation_labels(min(size, limits.CORRELATED_EFFECTS)))
        found = self._named(name, shape, axis)
        length, span = self._length(name, axis)
        for counted in self._counted_by(name) if axis is shape.axes[-1] else ():
            length = self.count(counted, length)
            span = span or counted.span
        if length is None:
            return found or self._written(name, axis)
        if found is None or (len(found) != length and axis.like and not axis.columns):
            return numbered(length)
        is_numbered = all(isinstance(label, int) and 1 <= label <= length for label in found.labels)
        if is_numbered and not (shape.labels or shape.matrices or self.spec.scope.row in axis.columns):
            return numbered(length)
        if len(found) != length:
            raise self._wrong_length(name, axis, found, length, span)
        return found

    def _counted_by(self, name: str) -> list[Counted]:
        """The column with the most categories comes first, since the others may lack some."""
        labels = self.reader.table.labels
        own = [each for each in self.spec.scope.counted if each.size == name]
        return sorted(own, key=lambda each: -len(labels[each.column].levels) if each.column in labels else 0)

    def _named(self, name: str, shape: Shape, axis: Axis) -> Levels | None:
        """The labels that a distribution, a matrix, columns or a linked vector give."""
        table = self.reader.table
        if shape.labels:
            if len(shape.axes) > 1:
                raise ModelError(f"{name!r} is a vector of fixed length, so it takes one index.", shape.span)
            return Levels(shape.labels)
        if name in self.spec.scope.term_names and not shape.matrices:
            return Levels(self.spec.scope.term_names[name])
        if axis.like:
            return self.known[axis.like]
        absent = [
            source for source in (*shape.matrices, *axis.columns) if isinstance(source, str) and source not in table
        ]
        if absent and not axis.sizes:
            raise DataError(
                f"{name!r} takes its labels from {absent[0]!r}, which is not in the data.",
                shape.span,
                "Pass data that has it.",
            )
        if absent:
            return None
        if shape.matrices:
            first, *others = (_matrix_labels(matrix, table) for matrix in shape.matrices)
            if any(other != first for other in others):
                raise DataError(
                    f"{name!r} multiplies matrices whose columns differ.",
                    shape.span,
                    "Give them the same columns, or use two parameters.",
                )
            return Levels(first)
        if self.spec.scope.row in axis.columns and len(axis.columns) > 1:
            other = next(column for column in axis.columns if column != self.spec.scope.row)
            raise ModelError(
                f"{name!r} has an element for each row in one place, and for each label of {other!r} in another.",
                shape.span,
                f"Write {name}[{other}] everywhere, or use two parameters.",
            )
        return pooled([table.labels[column].levels for column in axis.columns]) if axis.columns else None

    def _written(self, name: str, axis: Axis) -> Levels:
        """The labels in the text. A simplex has all up to the highest, since a share may be what the others leave."""
        labels = list(axis.literals)
        numbers = [label for label in labels if isinstance(label, int) and 1 <= label <= limits.CATEGORIES]
        if name in self.spec.scope.simplexes and len(numbers) == len(labels):
            return numbered(max(numbers))
        return sorted_levels(labels)

    def _length(self, name: str, axis: Axis) -> tuple[int | None, Span | None]:
        lengths = [(self._size(size), size.span) for size in axis.sizes]
        for length, span in lengths:
            if length != lengths[0][0]:
                raise ModelError(
                    f"{name!r} has the length {lengths[0][0]:,} elsewhere, and {length:,} here.",
                    span,
                    "Give it the same length everywhere.",
                )
        return lengths[0] if lengths else (None, None)

    def _size(self, size: Size) -> int:
        if isinstance(size.count, str):
            return len(self.reader.learned.lookups[size.count].values)
        if absent := [name for name in self.spec.scope.needs([size.count]).spans() if name not in self.reader.table]:
            raise DataError(f"The size {absent[0]!r} is not in the data.", size.span, "Pass it in constants.")
        value = float(self.reader.value(size.count))
        if not (value.is_integer() and 1 <= value <= limits.ELEMENTS):
            raise ModelError(
                f"A size must be a whole number from 1 to {limits.ELEMENTS:,}, but this is {value:.15g}.", size.span
            )
        return int(value)

    def _wrong_length(self, name: str, axis: Axis, found: Levels, length: int, span: Span | None) -> DataError:
        if self.spec.scope.row in axis.columns:
            return DataError(
                f"{name!r} is used with an element for each of the {len(found):,} rows, but its length is {length:,}.",
                span,
                f"Correct the length, or index it by a column: {name}[g].",
            )
        strangers = [label for label in found.labels if not (isinstance(label, int) and 1 <= label <= length)]
        source = f"{axis.columns[0]!r} gives it" if len(axis.columns) == 1 else "its uses give it"
        return DataError(
            f"{name!r} has the length {length:,}, and so the labels 1 to {length:,}, but {source} "
            + (f"the label {strangers[0]!r}, among {len(found):,}." if strangers else f"{len(found):,} labels."),
            span,
            "Correct the length, or the labels.",
        )


def _check_column(parameter: Parameter, column: str, table: Table, span: Span) -> None:
    """A column may index a vector whose labels a matrix or a distribution fixes, but it cannot add to them."""
    (fixed,), labels = parameter.axes, table.labels[column].levels.labels if column in table.labels else ()
    if strangers := [label for label in labels if fixed.position(label) < 0]:
        raise DataError(
            f"{column!r} has the label {strangers[0]!r}, "
            f"but the labels of {parameter.name!r} are {listing(fixed.labels)}.",
            span,
            "Use a separate parameter for the index.",
        )


def _matrix_labels(matrix: str | Spline | Process, table: Table) -> tuple[Label, ...]:
    if isinstance(matrix, Process):
        # Its points are counted when its field is bound.
        return (1,)
    if isinstance(matrix, Spline):
        return tuple(range(1, matrix.knots + matrix.degree))
    return table.matrices[matrix].names or tuple(range(1, table.matrices[matrix].values.shape[1] + 1))
