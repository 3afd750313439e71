"""A frame with a row for each cell, as the text that the library reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from ._arrays import is_frame
from ._foreign import as_pandas
from ._frames import labels

Texts: TypeAlias = list[tuple[str, list[str]]]
# For an index column: a frame of features for its labels, or several.
Sides: TypeAlias = Mapping[str, Any] | None


def checked(name: str, table: Any, needed: Sequence[str]) -> Any:
    """The `table` in pandas, if it has the `needed` columns. `name` is its argument's."""
    table = as_pandas(table)
    if not is_frame(table) or len(table) == 0:
        raise ValueError(f"{name} must be a data frame with a row or more")
    if absent := [column for column in needed if column not in table.columns]:
        raise ValueError(f"{name} has no column {absent[0]!r}")
    if not table.columns.is_unique:
        raise ValueError(f"{name} has two columns of one name; rename one")
    if len(set(needed)) < len(needed):
        raise ValueError("a column is named twice among index and value")
    return table


def _side(mode: str, table: Any) -> Texts:
    """The labels are in the column or the index of the mode's name, or else in the first column."""
    table = checked(f"side[{mode!r}]", table, [])
    if mode not in table.columns and mode in table.index.names:
        table = table.reset_index(mode)
    names = sorted(table.columns, key=lambda name: name != mode)
    return [(str(name), labels(table[name])) for name in names]


@dataclass(frozen=True)
class LongTable:
    index: Texts
    others: Texts
    sides: list[tuple[int, Texts]]

    @classmethod
    def of(
        cls, tables: Sequence[Any], modes: Sequence[str], value: str | None, side: Sides
    ) -> "LongTable":
        """The rows of the `tables`, in turn. They may lack some of the `modes`."""

        def texts(name: str) -> tuple[str, list[str]]:
            parts = [labels(table[name]) for table in tables if name in table.columns]
            return str(name), [cell for part in parts for cell in part]

        if not isinstance(side, Mapping | None):
            raise ValueError("side must be a dict of frames, by index column")
        if unknown := [mode for mode in side or {} if mode not in modes]:
            raise ValueError(f"side names {unknown[0]!r}, which is not an index column")
        sides = [
            (modes.index(mode), _side(mode, table))
            for mode, given in (side or {}).items()
            for table in (given if isinstance(given, list | tuple) else [given])
        ]
        names = tables[0].columns
        others = [texts(name) for name in names if name not in (*modes, value)]
        return cls([texts(mode) for mode in modes if mode in names], others, sides)
