"""The guarantees of the default method, and intervals."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from modefold import TensorCompleter, complete
from samples import may_reach_the_cap

pytestmark = may_reach_the_cap


def mixed_units(rows=200):
    random = np.random.default_rng(0)
    z = random.normal(size=(rows, 2)) @ random.normal(size=(2, 8))
    z = z / z.std(0) + 0.2 * random.normal(size=z.shape)
    truth = z * [1.2, 200, 7, 250, 300, 5, 15, 0.1] + [4, 1300, 25, 950, 1600, 15, 50, 0.8]
    return truth, np.where(random.random(truth.shape) < 0.15, np.nan, truth)


def column_errors(fill, truth, holed):
    return np.sqrt(((fill - truth) ** 2 * np.isnan(holed)).sum(0) / np.isnan(holed).sum(0))


def test_no_column_is_filled_worse_than_by_its_mean():
    truth, holed = mixed_units()
    frame = pd.DataFrame(holed, columns=list("abcdefgh"))
    done = TensorCompleter(threads=1).fit(frame)
    errors = column_errors(done.completed_.to_numpy(), truth, holed)
    assert (errors < column_errors(np.nanmean(holed, 0), truth, holed)).all()
    expected = done.report_["expected_errors"]["columns"]
    np.testing.assert_allclose(np.log([expected[name] for name in frame]), np.log(errors), atol=0.8)


def test_intervals_cover_and_keep_the_labels():
    truth, holed = mixed_units(1500)
    frame, hidden = pd.DataFrame(holed, columns=list("abcdefgh")), np.isnan(holed)
    done = TensorCompleter(interval=0.8, effort="low").fit(frame)
    inside = ((done.lower_ <= truth) & (truth <= done.upper_)).to_numpy()
    assert inside[hidden].mean() == pytest.approx(0.8, abs=0.05)
    assert inside[~hidden].all()
    assert list(done.lower_.columns) == list("abcdefgh")
    with pytest.raises(ValueError, match="TensorCompleter"):
        complete(frame, interval=0.8)


def test_new_rows_may_break_what_the_fitted_ones_showed():
    random = np.random.default_rng(1)
    positive = np.exp(random.normal(size=(300, 1)) + 0.1 * random.normal(size=(300, 4)))
    done = TensorCompleter().fit(np.where(random.random((300, 4)) < 0.2, np.nan, positive))
    assert any(part["params"].get("transforms") for part in done.report_["validation"])
    assert np.isfinite(done.transform(np.array([[-1, 0, np.nan, 1]]))).all()


@pytest.mark.filterwarnings("ignore:mode 0 .* has no observation")
@pytest.mark.parametrize("wrap", [xr.DataArray, lambda frame: frame])
def test_uneven_times_are_coordinates(wrap):
    hours = np.array([0, 1, 2, 3, 4, 24, 25, 26, 27, 48.0])
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h")
    frame = pd.DataFrame(np.outer(np.where(hours == 24, np.nan, hours), [1, 2]), times)
    filled = complete(wrap(frame), penalty="smooth", lam=0, stiffness=[1, 0], tension=1)
    np.testing.assert_allclose(np.asarray(filled)[5], [24, 48], atol=0.01)


@pytest.mark.parametrize("bounds", [(5, None), (5, np.inf)])
def test_an_end_of_the_bounds_may_be_open(bounds):
    holed = np.array([[1, 2], [3, np.nan]])
    done = TensorCompleter(penalty="none", bounds=bounds).fit(holed)
    assert done.completed_[1, 1] == 5
    assert complete(holed, params=done.report_["params"])[1, 1] == 5


def test_cells_can_stay_missing():
    holed = np.array([[1, np.nan], [3, np.nan], [np.nan, 2]])
    done = TensorCompleter(penalty="none").fit(holed, never=[False, True])
    np.testing.assert_array_equal(done.completed_, [[1, np.nan], [3, np.nan], [2, 2]])
    np.testing.assert_array_equal(done.transform(np.array([[2, np.nan]])), [[2, np.nan]])
