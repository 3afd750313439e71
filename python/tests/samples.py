"""Generated data with a known answer."""

from typing import Any

import numpy as np
import pandas as pd
import pytest
from numpy.typing import NDArray

Array = NDArray[Any]

EXACT: dict[str, Any] = {"penalty": "trace", "lam": 0, "center": "none"}

# On data without noise, validation picks so small a lambda that a good fit may end at the cap.
may_reach_the_cap = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def outer_cube() -> Array:
    """The outer product of (1, 2, 3) with itself, whose entry [0, 1, 2] is 6."""
    side = np.arange(1.0, 4.0)
    return np.outer(np.outer(side, side), side).reshape(3, 3, 3)


def low_rank(shape: tuple[int, int, int], kept: float = 0.6) -> tuple[Array, Array]:
    """A tensor of rank 2, and a copy with NaN in all but a share of it."""
    random = np.random.default_rng(0)
    truth = np.einsum("ir,jr,kr->ijk", *(random.normal(size=(size, 2)) for size in shape))
    return truth, np.where(random.random(shape) < kept, truth, np.nan)


def relative_error(found: Any, truth: Any) -> float:
    return float(np.linalg.norm(np.asarray(found) - truth) / np.linalg.norm(truth))


def shops(count: int = 6, rows: int = 20) -> tuple[pd.DataFrame, "pd.Series[float]"]:
    """Sales that fall by about 2 for each unit of price, and rise by 1 in the sun."""
    random = np.random.default_rng(1)
    shop = np.repeat(np.arange(count), rows)
    price, staff = random.normal(size=(2, count * rows))
    sunny = random.random(count * rows) < 0.5
    slope = -2 + 0.3 * random.normal(size=count)
    sales = shop % 3 + slope[shop] * price + 0.5 * staff + sunny
    weather = np.where(sunny, "sun", "rain")
    table = pd.DataFrame({"shop": shop + 10, "price": price, "staff": staff, "weather": weather})
    return table, pd.Series(sales + 0.05 * random.normal(size=len(shop)), name="sales")
