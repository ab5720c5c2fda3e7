"""The data sets of *Statistical Rethinking*. They belong to their authors, so they are fetched and never shipped."""

import os
import re
from functools import cache
from pathlib import Path
from typing import Any, Literal, overload

import pandas as pd

from quappy.errors import DataError, listing, suggest

ADDRESS = "https://raw.githubusercontent.com/rmcelreath/rethinking/ac1b3b2cda83f3e14096e2d997a6e30ad109eeee/data/"
FOLDER_VARIABLE = "QUAPPY_DATA"

# Every file at that address has semicolons between fields, as R's data() requires, and decimal points.
_SEPARATOR = ";"
_R_FILES = ("KosterLeckie", "Primates301_distance_matrix", "Primates301_vcov_matrix", "islandsDistMatrix")
_PARTS = {"kl_dyads": "KosterLeckie", "kl_households": "KosterLeckie"}
_NOT_TABLES = {
    "cars": ("It comes with R itself, and is not among the book's files.", "Write it out from R with write.csv."),
    "homeworkch3": (
        "It is the two vectors birth1 and birth2, and not a table.",
        "Write them out from R with write.csv(data.frame(birth1, birth2)).",
    ),
    "Primates301_nex": (
        "It is a phylogenetic tree, and not a table.",
        "Load 'Primates301_vcov_matrix' or 'Primates301_distance_matrix', which hold what a model needs of it.",
    ),
}
# A busy server answers 429 or 503. Pooch waits 1, 2 and 3 seconds before trying again.
_RETRIES = 3


@overload
def load_data(name: Literal["KosterLeckie"]) -> dict[str, pd.DataFrame]: ...
@overload
def load_data(name: str) -> pd.DataFrame: ...
def load_data(name: str) -> pd.DataFrame | dict[str, pd.DataFrame]:
    """One of the book's data sets, with the column names that R shows.

    The file is downloaded once, checked against its SHA-256 and kept in the user's cache folder.
    If the environment variable ``QUAPPY_DATA`` names a folder, the file is read from there and nothing is downloaded.

    Parameters
    ----------
    name : str
        The name that R's ``data()`` takes, such as ``"Howell1"`` or ``"WaffleDivorce"``.

    Returns
    -------
    pandas.DataFrame
        A fresh table, with rows numbered from 0. A matrix has its labels on both axes. ``"KosterLeckie"`` is a dict of
        two tables, ``"kl_dyads"`` and ``"kl_households"``, each of which can also be asked for by its own name.

    Raises
    ------
    DataError
        If the name is unknown, or the file cannot be had.

    Examples
    --------
    >>> list(qp.load_data("Howell1").columns)  # doctest: +SKIP
    ['height', 'weight', 'age', 'male']
    >>> qp.load_data("howel1")
    Traceback (most recent call last):
    quappy.errors.DataError: There is no data set named 'howel1'.
    Did you mean 'Howell1'?
    """
    if isinstance(name, str) and name in _NOT_TABLES:
        reason, remedy = _NOT_TABLES[name]
        raise DataError(f"load_data cannot give {name!r}. {reason}", remedy=remedy)
    if isinstance(name, str) and name in _PARTS:
        return load_data(_PARTS[name])[name]
    names = list(checksums())
    if not isinstance(name, str) or name not in names:
        everything = f"The data sets are {listing(names, len(names))}."
        raise DataError(
            f"There is no data set named {name!r}.", remedy=suggest(str(name), [*names, *_PARTS], everything)
        )
    path = local_path(name)
    if not os.environ.get(FOLDER_VARIABLE):
        _download(name, path)
    elif not path.is_file():
        raise DataError(
            f"{FOLDER_VARIABLE} names the folder {path.parent}, but {path.name} is not there.",
            remedy=f"Save {ADDRESS}{path.name} there, or unset {FOLDER_VARIABLE} to have it downloaded.",
        )
    return _read_rda(path) if name in _R_FILES else _read_csv(path)


@cache
def checksums() -> dict[str, str]:
    """The SHA-256 of each data set's file."""
    lines = Path(__file__).with_suffix(".sha256").read_text(encoding="ascii").splitlines()
    return dict(line.split() for line in lines)


def local_path(name: str) -> Path:
    """Where a data set's file is, or will be once it has been downloaded."""
    name = _PARTS.get(name, name)
    file = f"{name}.rda" if name in _R_FILES else f"{name}.csv"
    if folder := os.environ.get(FOLDER_VARIABLE):
        return Path(folder).expanduser() / file
    import pooch

    return Path(pooch.os_cache("quappy")) / file


def _download(name: str, path: Path) -> None:
    """Pooch leaves a sound file alone, and replaces a damaged one."""
    import pooch

    address = ADDRESS + path.name
    by_hand = f"save the file in a folder yourself and set the environment variable {FOLDER_VARIABLE} to that folder."
    try:
        pooch.Pooch(path.parent, ADDRESS, {path.name: checksums()[name]}, retry_if_failed=_RETRIES).fetch(path.name)
    except OSError as error:
        response = getattr(error, "response", None)
        if response is not None:
            raise DataError(
                f"{name!r} could not be downloaded: {address} answered {response.status_code} {response.reason}.",
                remedy=f"Try again later, or {by_hand}",
            ) from error
        raise DataError(
            f"{name!r} could not be downloaded from {address} into {path.parent} ({type(error).__name__}).",
            remedy=f"Check the network and that folder, or {by_hand}",
        ) from error
    except ValueError as error:
        raise DataError(
            f"What came from {address} is not the file {path.name}: its SHA-256 differs.",
            remedy=f"A proxy or a login page may have answered in its place. Try again, or {by_hand}",
        ) from error


def _read_rda(path: Path) -> Any:
    import rdata

    try:
        objects = rdata.read_rda(path)
    except Exception as error:  # It passes on whatever a decompressor or its parser raises.
        raise DataError(f"{path} cannot be read: {error}", remedy=f"Replace it with {ADDRESS}{path.name}.") from error
    tables = {str(name): _as_table(value) for name, value in objects.items()}
    return tables.get(path.stem, tables)


def _as_table(value: Any) -> pd.DataFrame:
    if isinstance(value, pd.DataFrame):
        return pd.DataFrame({str(name): column.tolist() for name, column in value.items()})
    return pd.DataFrame(value.values, *(value.coords[axis].values.tolist() for axis in value.dims))


def _read_csv(path: Path) -> pd.DataFrame:
    remedy = f"Replace it with {ADDRESS}{path.name}."
    try:
        table = pd.read_csv(path, sep=_SEPARATOR, encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        raise DataError(f"{path} cannot be read: {str(error).strip()}", remedy=remedy) from error
    if table.shape[1] < 2:
        raise DataError(f"{path} is not the book's file, whose fields are separated by {_SEPARATOR!r}.", remedy=remedy)
    # R's make.names turns "Divorce SE" into Divorce.SE. One file has R's row numbers, which are dropped.
    return table.rename(columns=lambda column: re.sub(r"[^\w.]", ".", column)).reset_index(drop=True)
