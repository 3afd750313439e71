"""A CP model of a table of cells, which serves new labels and top lists."""

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from typing_extensions import Self, Unpack

from . import _native
from ._arrays import as_numbers
from ._cells import insert_columns
from ._complete import Settings
from ._completion import TensorCompleter
from ._foreign import Origin, in_library_of
from ._job import job, warn
from ._labels import unspell
from ._long_table import LongTable, Sides, checked

_LAYERS = ("prediction", "lower", "upper")


class CpModel:
    """The loadings of each label of a long table, such as the users and films of some ratings.

    Wherever a method takes `side`, it has for an index column a frame of features for its labels,
    or a list of such. A label that the model lacks gets what those predict, and a warning.

    Attributes
    ----------
    report_ : dict
        The settings used, and the validation behind them.
    """

    def __init__(self, model: _native.CpModel) -> None:
        self._model = model
        self._modes, self._value = model.names()
        if not self._modes:
            raise ValueError("the model is of an array, and has no labels")
        self.report_: dict[str, Any] = json.loads(model.report())

    @classmethod
    def fit(
        cls,
        cells: Any,
        index: Sequence[str],
        value: str,
        *,
        side: Sides = None,
        **settings: Unpack[Settings],
    ) -> Self:
        """Fits cp. The arguments are those of `complete_cells`."""
        modes, completer = (
            [index] if isinstance(index, str) else list(index),
            TensorCompleter(**settings),
        )
        cells = checked("cells", cells, [*modes, value])
        table = LongTable.of([cells], modes, value, side)
        values = (str(value), as_numbers(cells[value]).astype(np.float64))
        params = json.dumps(completer._given_params([str(mode) for mode in modes]))
        with completer._job(completer.folds) as running:
            fitted = cls(
                _native.CpModel.fit(running, table, values, params, completer._extras(None))
            )
        warn(fitted.report_["warnings"])
        return fitted

    def _table(self, cells: Any, needed: Sequence[str], side: Sides) -> tuple[Any, LongTable]:
        frame = checked("cells", cells, [])
        named = checked("cells", frame.rename(columns=str), needed)
        return frame, LongTable.of([named], self._modes, self._value, side)

    def predict(self, cells: Any, *, side: Sides = None, interval: float | None = None) -> Any:
        """`cells` with the column ``prediction``, and at an `interval`, ``lower`` and ``upper``."""
        frame, table = self._table(cells, self._modes, side)
        found = self._model.predict(job("cpu", None), table, interval)
        warn(found["warnings"])
        result, width = frame.copy(), frame.shape[1]
        origins: list[Origin | None] = [(place, np.arange(len(frame))) for place in range(width)]
        insert_columns(result, origins, width, dict(zip(_LAYERS, found["layers"], strict=False)))
        return in_library_of(cells, result, origins)

    def top(
        self,
        cells: Any,
        count: int,
        per: str,
        *,
        side: Sides = None,
        interval: float | None = None,
        device: str | None = None,
        threads: int | None = None,
    ) -> Any:
        """For each label in the column `per`, the `count` best cells that `cells` does not list.

        Each has its labels, ``rank`` and ``prediction``. A frame of that column alone lists none.
        """
        if per not in self._modes or count < 1:
            raise ValueError(f"per must be one of {self._modes}, and count 1 or more")
        is_alone = checked("cells", cells, []).shape[1] == 1
        _, table = self._table(cells, [per] if is_alone else self._modes, side)
        found = self._model.top(
            job(device, threads), table, (self._modes.index(per), count), interval
        )
        warn(found["warnings"])
        labels, indices, ranks = found["lists"]
        columns = zip(self._modes, labels, indices.T.astype(np.intp), strict=True)
        result = sys.modules["pandas"].DataFrame(
            {name: unspell(known)[at] for name, known, at in columns}
        )
        origins: list[Origin | None] = [None] * len(labels)
        layers = dict(zip(_LAYERS, found["layers"], strict=False))
        insert_columns(result, origins, len(labels), {"rank": ranks} | layers)
        return in_library_of(cells, result, origins)

    def adapt(
        self,
        cells: Any,
        value: str | None = None,
        *,
        side: Sides = None,
        device: str | None = None,
        threads: int | None = None,
    ) -> Self:
        """A model that also has the new labels of `cells`. The fitted labels do not change.

        One that an earlier call added is fitted again, to its cells from both.
        `value` names the column of values, unless that is the fitted one.
        """
        if (value := value or self._value) is None:
            raise ValueError("name the column of values with value")
        frame, table = self._table(cells, [*self._modes, value], side)
        values = as_numbers(frame.rename(columns=str)[value]).astype(np.float64)
        model, about_columns = self._model.adapt(job(device, threads), table, values)
        grown = type(self)(model)
        warn(grown.report_["warnings"] + about_columns)
        return grown

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a file for `load`, and for ``modefold predict`` and ``adapt``."""
        self._model.save(os.fspath(path))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads a file from `save`, or from ``modefold complete --at --save``."""
        return cls(_native.CpModel(Path(path).read_bytes()))
