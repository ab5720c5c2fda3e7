"""The labels of an index, and how one set of them is found in another."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from quappy.arrays import Array

Label: TypeAlias = str | int | bool


def text_label(text: str) -> str:
    """Texts that print alike are one label, whatever their kinds of space and ways of composing accents."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def sort_key(label: Label) -> tuple[int, int, str]:
    """Numbers sort as numbers, even as text, and come before words."""
    if isinstance(label, str):
        return (0, int(label), label) if label.removeprefix("-").isdecimal() and len(label) < 40 else (1, 0, label)
    return 0, label, ""


@dataclass(frozen=True)
class Levels:
    """Distinct labels in order. A label is known by its text, so 2 and "2" are one."""

    labels: tuple[Label, ...]
    is_declared: bool = False
    """Whether the order is a categorical's own."""
    is_ordered: bool = False

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def _positions(self) -> dict[str, int]:
        positions = {str(label): position for position, label in enumerate(self.labels)}
        for word, digit in (("False", "0"), ("True", "1")):
            if (word in positions) != (digit in positions):
                positions[word] = positions[digit] = positions.get(word, positions.get(digit, -1))
        return positions

    @property
    def is_numbered(self) -> bool:
        """Whether they are 1, 2, ... in that order, as those of a list are."""
        return self.labels == tuple(range(1, len(self) + 1))

    def lookalikes(self) -> tuple[str, str] | None:
        """Two labels that are probably one, typed in two ways. Short codes such as Aa and aa are taken as meant."""
        # Words sort last, so numbered labels cost nothing here.
        if self.is_declared or not self.labels or not isinstance(self.labels[-1], str):
            return None
        spellings: dict[str, str] = {}
        for label in map(str, self.labels):
            plain = unicodedata.normalize("NFKC", label).casefold().rstrip(".,;")
            if len(plain) > 2 and spellings.setdefault(plain, label) != label:
                return spellings[plain], label
        return None

    def position(self, label: Label) -> int:
        """-1 if it is not here."""
        return self._positions.get(str(label), -1)

    def positions(self, other: "Levels") -> Array:
        if other.labels == self.labels:
            return np.arange(len(self))
        return np.array([self.position(label) for label in other.labels], np.intp)


def numbered(count: int) -> Levels:
    return Levels(tuple(range(1, count + 1)))


def sorted_levels(labels: Iterable[Label]) -> Levels:
    return Levels(tuple(sorted({str(label): label for label in labels}.values(), key=sort_key)))


def pooled(levels: Sequence[Levels]) -> Levels:
    """All the labels of several columns. A categorical's order holds if it has them all."""
    if len(levels) == 1:
        return levels[0]
    union = sorted_levels(label for each in levels for label in each.labels)
    return next((each for each in levels if each.is_declared and len(each) == len(union)), union)


@dataclass(frozen=True)
class Labelled:
    """A column of labels."""

    codes: Array
    levels: Levels

    def take(self, rows: Array | slice) -> "Labelled":
        return Labelled(self.codes[rows], self.levels)

    def compact(self) -> "Labelled":
        """Without the labels that no row has, unless a categorical declares them."""
        if self.levels.is_declared:
            return self
        used = np.unique(self.codes[self.codes >= 0])
        codes = np.where(self.codes < 0, -1, np.searchsorted(used, self.codes))
        return Labelled(codes, Levels(tuple(self.levels.labels[code] for code in used)))

    def in_row_order(self) -> Levels | None:
        """The labels as they come, if each row has its own."""
        if self.codes.min(initial=0) < 0 or len(np.unique(self.codes)) < len(self.codes):
            return None
        return Levels(tuple(self.levels.labels[code] for code in self.codes))

    def label(self, row: int) -> Label:
        return self.levels.labels[int(self.codes[row])]
