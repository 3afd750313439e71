"""A frame or a 2-D array, as named columns of numbers or labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse

from . import _native
from ._arrays import as_array, is_frame, is_series, is_xarray
from ._foreign import as_narwhals, as_pandas
from ._job import warn
from ._labels import spell_all

# A name, or a position.
ColumnKey = str | int


@dataclass(frozen=True)
class Column:
    name: str
    values: NDArray[Any]
    # Whether its type says that it holds labels, even if they look like numbers.
    declared_labels: bool = False
    # Whether its type is text, in which digits are a code, such as a postcode.
    declared_text: bool = False

    @classmethod
    def of_series(cls, name: str, series: Any) -> "Column":
        # NumPy would turn nullable integers into floats, which cannot hold a long identifier.
        values = as_array(series if isinstance(series.dtype, np.dtype) else series.astype(object))
        # In a CSV file, booleans are the words True and False.
        kind = series.dtype.name
        return cls(name, values, kind in ("category", "bool", "boolean"), kind.startswith("str"))

    @classmethod
    def of_narwhals(cls, name: str, series: Any) -> "Column":
        kind = series.dtype
        is_plain = kind.is_float() or (kind.is_integer() and not series.null_count())
        values = series.to_numpy() if is_plain else np.array(series.to_list(), object)
        labels = kind.is_temporal() or kind in (nw.Categorical, nw.Enum, nw.Boolean)
        return cls(name, values, labels, kind == nw.String)

    def numbers(self) -> NDArray[np.float64]:
        """A blank or a stray word is NaN."""
        if self.values.dtype.kind in "mM":
            raise ValueError(f"the column {self.name!r} holds times, and must hold numbers")
        try:
            return np.require(self.values, np.float64, "A")
        except ValueError as error:
            if found := _native.numbers_among_words(self.name, spell_all(self.values)):
                warn(found[1:])
                return np.array(found[0])
            raise ValueError(f"the column {self.name!r} must hold numbers: {error}") from None

    def labels(self) -> list[str]:
        labels = spell_all(self.values)
        if "" in labels:
            raise ValueError(f"row {labels.index('')} of {self.name!r} is blank, and needs a label")
        return labels

    def has_dates(self) -> bool:
        try:
            return _native.has_dates(self.name, spell_all(self.values))
        except ValueError as cause:
            warn([f"{cause}. The column counts as labels"])
            return False

    def is_numeric(self) -> bool:
        """Words among a few different numbers make them categories, and among many do not."""
        if self.declared_labels or self.values.dtype.kind in "mM":
            return False
        if self.values.dtype.kind in "biuf":
            return True
        if self.declared_text and "".join(spell_all(self.values)).isdecimal():
            return False
        if not any(map(_is_word, self.values)):
            return True
        return _native.numbers_among_words(self.name, spell_all(self.values)) is not None


def _is_word(cell: Any) -> bool:
    try:
        float(cell)
    except (TypeError, ValueError):
        return cell is not None
    return False


def _is_mostly_zero_bytes(table: Any) -> bool:
    """Large arrays of flags, such as fingerprints, would take eight times their size as doubles."""
    is_bytes = isinstance(table, np.ndarray) and table.dtype.kind in "biu" and table.itemsize == 1
    return bool(is_bytes and table.size > 2**22 and 10 * np.count_nonzero(table) < table.size)


def _as_table(data: Any) -> Any:
    """A frame of pandas, one of narwhals for any other library's, or else an array."""
    if is_series(data):
        return as_pandas(data).to_frame()
    if is_frame(data):
        return as_pandas(data)
    wrapped = as_narwhals(data, allow_series=True)
    return as_array(data) if wrapped is None else wrapped


class Columns:
    def __init__(self, columns: Sequence[Column], rows: int, named: bool) -> None:
        self.by_name = {column.name: column for column in columns}
        self.names = [column.name for column in columns]
        self.rows = rows
        self.named = named
        if len(self.by_name) < len(columns):
            repeated = next(name for name in self.names if self.names.count(name) > 1)
            raise ValueError(f"two columns are named {repeated!r}")

    @classmethod
    def of_features(cls, X: Any) -> "Columns":
        """Columns without names are ``x0``, ``x1`` and so on."""
        table = X.to_pandas() if is_xarray(X) and X.ndim == 2 else X
        if not issparse(table):
            table = as_array(table) if is_series(table) else _as_table(table)
        if len(table.shape) != 2:
            raise ValueError(
                f"X must have rows and columns, and its shape is {table.shape}. Reshape your data"
            )
        if 0 in table.shape:
            what = "sample(s)" if table.shape[0] == 0 else "feature(s)"
            raise ValueError(
                f"X has 0 {what} (shape={table.shape}) while a minimum of 1 is required."
            )
        names = [f"x{place}" for place in range(table.shape[1])]
        if issparse(table) or _is_mostly_zero_bytes(table):
            return SparseColumns(csr_array(table), names, named=False)
        return cls._of_table(table, names)

    @classmethod
    def of_targets(cls, y: Any, taken: Iterable[str] = ()) -> "Columns":
        """Columns without names are ``y``, or ``y0`` and so on. A `taken` name gains ``_``."""
        if y is None:
            raise ValueError("the estimator requires y to be passed, but the target y is None")
        table = y.to_pandas() if is_xarray(y) and y.ndim in (1, 2) else y
        if is_xarray(y) and y.ndim == 1:
            table = table.rename(y.name)
        table = _as_table(table)
        table = table[:, np.newaxis] if len(table.shape) == 1 else table
        if len(table.shape) != 2 or table.shape[1] == 0:
            raise ValueError(f"y must have a column for each target; its shape is {table.shape}")
        names = ["y"] if table.shape[1] == 1 else [f"y{place}" for place in range(table.shape[1])]
        targets = cls._of_table(table, names)
        names = targets.names
        while set(names) & set(taken):
            names = [f"_{name}" for name in names]
        return targets.renamed(names, targets.named)

    @classmethod
    def _of_table(cls, table: Any, stand_ins: list[str]) -> "Columns":
        if isinstance(table, nw.DataFrame):
            named = any(table.columns)
            pairs = zip(table.columns if named else stand_ins, table.iter_columns(), strict=True)
            return cls([Column.of_narwhals(*pair) for pair in pairs], len(table), named)
        if not is_frame(table):
            columns = [Column(name, table[:, place]) for place, name in enumerate(stand_ins)]
            return cls(columns, len(table), named=False)
        named = any(isinstance(name, str) for name in table.columns)
        names = [str(name) for name in table.columns] if named else stand_ins
        columns = [Column.of_series(name, table.iloc[:, place]) for place, name in enumerate(names)]
        return cls(columns, len(table), named)

    def __getitem__(self, name: str) -> Column:
        return self.by_name[self._needed(name)]

    def _needed(self, name: str) -> str:
        if name not in self.by_name:
            raise ValueError(f"the model needs the column {name!r}; there are {self.names[:40]}")
        return name

    def is_numeric(self, name: str) -> bool:
        return self[name].is_numeric()

    def matrix(self, names: Sequence[str]) -> Any:
        """These columns of numbers, as the extension takes them."""
        matrix = np.empty((self.rows, len(names)))
        for place, name in enumerate(names):
            matrix[:, place] = self[name].numbers()
        return matrix

    def renamed(self, names: Sequence[str], named: bool = True) -> "Columns":
        pairs = zip(names, self.by_name.values(), strict=True)
        columns = [replace(old, name=name) for name, old in pairs]
        return Columns(columns, self.rows, named)

    def find(self, setting: str, keys: ColumnKey | Iterable[ColumnKey] | None) -> list[str]:
        """The names of the columns that a setting gives."""
        if keys is None:
            return []
        if isinstance(keys, Iterable) and not isinstance(keys, str):
            return [name for key in keys for name in self.find(setting, key)]
        if isinstance(keys, int | np.integer) and -len(self.names) <= keys < len(self.names):
            return [self.names[keys]]
        if isinstance(keys, str) and keys in self.by_name:
            return [keys]
        raise ValueError(f"{setting} names the column {keys!r}, and X has {self.names}")

    def find_one(self, setting: str, key: ColumnKey | None) -> dict[str, str]:
        """The setting with the name of its column, or nothing."""
        names = self.find(setting, key)
        if len(names) > 1:
            raise ValueError(f"{setting} names {len(names)} columns, but must name one")
        return {setting: names[0]} if names else {}

    def terms(self, setting: str, keys: ColumnKey | Iterable[ColumnKey]) -> list[str]:
        """As `find`, but a product or a power stays as it was written."""
        if isinstance(keys, str) and set(keys) & set(":*^"):
            return [keys]
        if isinstance(keys, Iterable) and not isinstance(keys, str):
            return [term for key in keys for term in self.terms(setting, key)]
        return self.find(setting, keys)


class SparseColumns(Columns):
    """A sparse matrix. Only a column that is asked for by name is expanded."""

    def __init__(self, matrix: Any, names: Sequence[str], named: bool) -> None:
        if matrix.dtype.kind not in "biuf":
            raise ValueError(f"expected real numbers, and got a matrix of {matrix.dtype}")
        nothing = np.empty(0)
        super().__init__([Column(name, nothing) for name in names], matrix.shape[0], named)
        self._matrix = matrix
        self._places = {name: place for place, name in enumerate(names)}

    def __getitem__(self, name: str) -> Column:
        return Column(name, self._matrix[:, [self._places[self._needed(name)]]].toarray()[:, 0])

    def is_numeric(self, name: str) -> bool:
        return True

    def matrix(self, names: Sequence[str]) -> Any:
        places = np.array([self._places[self._needed(name)] for name in names], np.intp)
        rows = self._matrix[:, places].astype(np.float64)
        rows.sum_duplicates()
        return len(names), rows.indptr.astype(np.uintp), rows.indices.astype(np.uintp), rows.data

    def renamed(self, names: Sequence[str], named: bool = True) -> Columns:
        return SparseColumns(self._matrix, names, named)
