"""A model of a table that fills others of the same columns."""

import json
import os
from pathlib import Path
from typing import Any

from typing_extensions import Self, Unpack

from . import _native
from ._complete import TableSettings
from ._completion import TensorCompleter
from ._foreign import as_pandas
from ._frames import Sheet
from ._job import job, warn
from ._refill import Result


class TableModel:
    """Fills new rows with what it has learned of a table, such as tomorrow's readings.

    Series keep their time and index, and in any other table each row stands alone. It holds none of
    the fitted rows, and learns nothing from the new ones.

    Attributes
    ----------
    report_ : dict
        The settings used, and the error to expect in each column.
    """

    def __init__(self, model: _native.TableModel) -> None:
        self._model = model
        self.report_: dict[str, Any] = json.loads(model.report())

    @classmethod
    def fit(cls, data: Any, **settings: Unpack[TableSettings]) -> Self:
        """Learns from a frame or series. The `settings` are those of `complete`."""
        completer = TensorCompleter(**settings)
        sheet = Sheet.of_table(data, completer)
        params, extras = completer._sheet_params(sheet), completer._extras(None)
        with completer._job(completer.folds) as running:
            fitted = cls(_native.TableModel.fit(running, sheet, params, extras))
        warn(fitted.report_["warnings"])
        return fitted

    def fill(self, data: Any, *, device: str | None = None, threads: int | None = None) -> Any:
        """`data` with its gaps filled. It has the fitted columns, in any order."""
        schema, index = self.report_["params"]["schema"], as_pandas(data).index
        levels = {"index" if name is None else str(name) for name in index.names}
        time, keys = ([it for it in schema[key] if it in levels] for key in ("time", "index"))
        sheet = Sheet.of_table(data, TensorCompleter(time=time, index=keys))
        found, warnings = self._model.fill(job(device, threads), sheet)
        warn(warnings)
        categories = [
            column["name"] for column in schema["columns"] if column["kind"] == "category"
        ]
        return Result(sheet, **found, categories=categories).frames()[0]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a file for `load`, and for ``modefold predict``."""
        self._model.save(os.fspath(path))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads a file from `save`, or from ``modefold complete --save``."""
        return cls(_native.TableModel(Path(path).read_bytes()))
