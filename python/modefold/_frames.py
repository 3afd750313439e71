"""A pandas frame or series as the library's wide table."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from ._arrays import (
    Floats,
    as_floats,
    as_numbers,
    has_long_integers,
    is_frame,
    is_series,
    is_xarray,
)
from ._foreign import as_pandas
from ._labels import spell_all
from ._times import is_time, seconds

Name = str | int
# A name, its numbers or labels, and whether those are seconds since 1970.
Field = tuple[str, NDArray[np.float64] | list[str], bool]
# A kind for each of some columns, or "real" for all numbers.
Kinds = Mapping[Any, str] | str | None

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")


def names(given: object) -> list[str]:
    if given is None:
        return []
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return [str(name) for name in cast(Iterable[object], given if several else [given])]


def kinds_by_column(kind: Kinds) -> dict[Any, str]:
    if isinstance(kind, Mapping):
        return dict(kind)
    if kind not in (None, "real"):
        raise ValueError(f'kind is {kind!r}, but must be "real" or a dict of kinds by column')
    return {}


def labels(column: Any) -> list[str]:
    """Each distinct value is spelled once."""
    try:
        places, distinct = column.factorize()
    except TypeError:
        # Lists and the like inform nothing and are never filled, as with an identifier.
        return [f"row {row}" for row in range(len(column))]
    spelled: list[str] = np.array([*spell_all(np.asarray(distinct, object)), ""], object)[
        places
    ].tolist()
    return spelled


def _is_numbers(column: Any) -> bool:
    inferred = sys.modules["pandas"].api.types.infer_dtype(column)
    return bool(column.dtype.kind in "iuf" or inferred in _NUMBERS)


def _as_matrix(frame: Any) -> Floats | None:
    if any(dtype.kind in "Mm" for dtype in frame.dtypes):
        return None
    try:
        return as_floats(as_numbers(frame))[0]
    except (TypeError, ValueError):
        return None


def _has_long_identifiers(frame: Any) -> bool:
    """Whether integers beyond 2^53 stand beside other columns. In a matrix they drown those."""
    return 0 < sum(has_long_integers(column) for _, column in frame.items()) < frame.shape[1]


def _index_columns(
    data: Any, frame: Any, time: list[str], index: list[str], wants_time: bool
) -> tuple[dict[str, Any], list[str]]:
    """The index levels by name, if they are used as columns, and the names of the time columns."""
    taken, levels = {str(name) for name in frame.columns}, {}
    for level, name in enumerate(frame.index.names):
        title = "index" if name is None else str(name)
        while title in taken or title in levels:
            title += "'"
        levels[title] = frame.index.get_level_values(level)
    timed = [
        title
        for title, values in levels.items()
        if is_time(values) and not values.hasnans and title not in index
    ]
    time = time or timed[:1]
    if is_series(data) and not time and not index:
        [title, *_], keys = levels, frame.index
        is_spaced = keys.dtype.kind in "iuf" and keys.is_unique and not keys.hasnans
        return {title: keys if is_spaced else sys.modules["pandas"].RangeIndex(len(keys))}, [title]
    is_named = any(title in levels for title in [*time, *index])
    return levels if is_named or (
        wants_time and type(frame.index).__name__ != "RangeIndex"
    ) else {}, time


def _field(title: str, column: Any, is_label: bool) -> Field:
    if not is_label and is_time(column):
        return title, seconds(column), True
    # A float would round a long identifier, and so fill its gaps with ones that do not exist.
    if not is_label and _is_numbers(column) and not has_long_integers(column):
        return title, as_numbers(column).astype(np.float64), False
    return title, labels(column), False


def _titles(frame: Any) -> list[str]:
    return [str(name) or f"column {at}" for at, name in enumerate(frame.columns)]


def _are_labels(kinds: Mapping[str, str]) -> set[str]:
    return {name for name, kind in kinds.items() if kind in ("category", "key")}


@dataclass(frozen=True)
class Sheet:
    given: Any
    # `given`, in pandas on NumPy.
    data: Any
    columns: list[Any]
    fields: list[Field]
    kinds: list[tuple[str, str]]
    # This many leading columns are levels of the frame's index.
    levels: int = 0
    time: tuple[str, ...] = ()
    index: tuple[str, ...] = ()
    only: list[str] | None = None
    every: str | None = None
    max_gap: str | None = None
    # Whether the frame is all numbers.
    is_matrix: bool = False

    @classmethod
    def of_rows(cls, given: Any, kind: Kinds = None) -> "Sheet":
        """A frame's columns alone, with no time or index."""
        frame, kinds = as_pandas(given), {str(key): it for key, it in kinds_by_column(kind).items()}
        columns = [frame.iloc[:, at] for at in range(frame.shape[1])]
        pairs = zip(_titles(frame), columns, strict=True)
        fields = [_field(title, column, title in _are_labels(kinds)) for title, column in pairs]
        return cls(given, frame, columns, fields, list(kinds.items()))

    @classmethod
    def of_table(cls, data: Any, settings: Any) -> "Sheet":
        """As `of`, for what is never read as a tensor."""
        if not is_frame(as_pandas(data)) and not is_series(as_pandas(data)):
            raise ValueError(f"a data frame or series is needed, and not {type(data).__name__}")
        return cls.of(data, settings, is_masked=False) or cls.of_rows(data)

    @classmethod
    def of(cls, data: Any, settings: Any, is_masked: bool) -> "Sheet | None":
        """None if the data is to be read as a tensor. `settings` has the keywords for tables."""
        keywords = ("time", "index", "value", "categorical", "every", "max_gap")
        kinds = {str(name): kind for name, kind in kinds_by_column(settings.kind).items()}
        asked = [keyword for keyword in keywords if getattr(settings, keyword) is not None]
        asked += ["bounds by column"] * hasattr(settings.bounds, "keys") + ["kind"] * bool(kinds)
        given = data
        data = data.to_series() if is_xarray(data) and data.ndim == 1 else as_pandas(data)
        if not is_frame(data) and not is_series(data):
            if asked:
                raise ValueError(f"{asked[0]} needs a data frame or series")
            return None
        frame = data if is_frame(data) else data.to_frame(name=data.name or "value")
        has_identifiers = not is_masked and _has_long_identifiers(frame)
        is_table = (is_time(frame.index) and not frame.index.hasnans) or (
            (settings._infers_schema() or has_identifiers) and not is_masked
        )
        has_labels = is_table and (
            has_identifiers or any(kind.name in ("category", "boolean") for kind in frame.dtypes)
        )
        matrix = None if asked or has_labels else _as_matrix(frame)
        if is_frame(data) and matrix is not None and (is_masked or not is_table or frame.empty):
            return None
        if is_masked:
            raise ValueError("mask and never need a frame of numbers alone; use NaN or max_gap")

        index, categorical = names(settings.index), names(settings.categorical)
        every, max_gap = (
            next(iter(names(setting)), None) for setting in (settings.every, settings.max_gap)
        )
        levels, time = _index_columns(
            data, frame, names(settings.time), index, bool(every or max_gap)
        )
        titles = [*levels, *_titles(frame)]
        columns = [*levels.values(), *(frame.iloc[:, at] for at in range(frame.shape[1]))]
        if absent := [name for name in categorical if name not in titles]:
            raise ValueError(f"the frame has no column {absent[0]!r}")
        kinds |= {name: "category" for name in categorical if name not in (*index, *time)}
        as_labels = {*index, *_are_labels(kinds), *levels} - {*time}

        def field(at: int) -> Field:
            if matrix is not None and at >= len(levels) and columns[at].dtype.kind not in "iu":
                return titles[at], matrix[:, at - len(levels)].astype(np.float64), False
            return _field(titles[at], columns[at], titles[at] in as_labels)

        return cls(
            given,
            data,
            columns,
            [field(at) for at in range(len(columns))],
            list(kinds.items()),
            len(levels),
            tuple(time),
            tuple(index),
            None if settings.value is None else names(settings.value),
            every,
            max_gap,
            matrix is not None,
        )
