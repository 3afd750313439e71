"""Multiple imputation, and Rubin's rules."""

from typing import Any

import numpy as np
from typing_extensions import Unpack

from . import _native
from ._complete import TableSettings
from ._completion import TensorCompleter
from ._frames import Sheet
from ._refill import Result

_POOLED = ["estimate", "error", "lower", "upper", "missing_information"]


def impute(data: Any, count: int = 20, **settings: Unpack[TableSettings]) -> list[Any]:
    """`count` random completions of a frame or series, each from its own refit.

    Run the same analysis on each, and `pool` the results. Keep the outcome among the columns, or
    its relations to them will be too weak. The `settings` are those of `complete`.
    """
    if count < 1:
        raise ValueError(f"count is {count}, but must be 1 or more")
    completer = TensorCompleter(**settings)
    sheet = Sheet.of_table(data, completer)
    result, *_ = completer._fill_sheet(sheet, imputations=count)
    return [Result(sheet, **found).frames()[0] for found in result.imputations]


def pool(estimates: Any, variances: Any, level: float = 0.95, freedom: float | None = None) -> Any:
    """Makes one inference of the analyses of several imputations, by Rubin's rules.

    Parameters
    ----------
    estimates, variances
        For each imputation, the estimates and their squared standard errors: a number, an array or
        a series each, or the rows of a frame.
    level
        That of the confidence intervals.
    freedom
        The degrees of freedom of an analysis of complete data, for a small sample.

    Returns
    -------
    A pandas frame with a row for each quantity, and the columns estimate, error, lower, upper and
    missing_information.
    """
    import pandas as pd

    estimates, variances = pd.DataFrame(estimates), pd.DataFrame(variances)
    if set(estimates.columns) == set(variances.columns) and estimates.columns.is_unique:
        variances = variances[estimates.columns]
    first, second = (np.require(frame, np.float64, "A") for frame in (estimates, variances))
    pooled = _native.pool_estimates(first, second, level, freedom)
    return pd.DataFrame(pooled, estimates.columns, _POOLED)
