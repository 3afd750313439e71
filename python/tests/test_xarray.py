"""xarray's series, cubes and Datasets."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import modefold

DAYS = pd.date_range("2024-03-01", periods=40)


def sea():
    t, y, x = np.mgrid[:40, :10, :12]
    values = 15 + np.sin(t / 5 + y / 4) * np.cos(x / 5)
    values[:, :3, :4] = np.nan
    return xr.DataArray(values, {"time": DAYS}, ("time", "lat", "lon"), attrs={"units": "K"})


def clouded(cube, seed=0):
    return cube.where(np.random.default_rng(seed).random(cube.shape) > 0.3)


def test_a_lone_series_is_filled_as_in_pandas():
    given = xr.DataArray(np.sin(np.arange(40) / 6), {"time": DAYS}, attrs={"units": "m"}, name="h")
    given[[5, 22]] = np.nan
    filled = modefold.complete(given)
    assert np.array_equal(filled, modefold.complete(given.to_series()))
    xr.testing.assert_identical(filled.where(given.notnull()), given)
    assert modefold.complete(given.drop_isel(time=9), every="1d").time.equals(given.time)


def test_land_stays_missing_unless_asked_for():
    given = clouded(sea())
    with pytest.warns(UserWarning, match="12 places are never observed"):
        filled = modefold.complete(given, penalty="smooth")
    xr.testing.assert_allclose(filled, sea(), atol=0.2)
    assert modefold.complete(given, penalty="smooth", never=False).notnull().all()
    assert not np.isnan(modefold.complete(given.to_numpy(), penalty="smooth")).any()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_variables_of_a_dataset_inform_each_other():
    rough = sea() + np.random.default_rng(1).normal(size=sea().shape)
    wave = xr.DataArray(np.sin(np.arange(40) / 6), {"time": DAYS})
    given = xr.Dataset(
        {
            "skin": clouded(rough).astype("f4"),
            "air": (100 * rough).transpose("lon", "time", "lat"),
            "tide": wave.where(np.arange(40) != 9),
            "flag": ("time", np.arange(40, dtype="i2") % 2),
            "crs": "WGS 84",
        },
        attrs={"title": "sea"},
    )
    filled = modefold.complete(given)
    xr.testing.assert_identical(
        filled.drop_vars(["skin", "tide"]), given.drop_vars(["skin", "tide"])
    )
    xr.testing.assert_identical(filled.skin.where(given.skin.notnull()), given.skin)
    assert filled.skin.dtype == "f4"
    assert filled.skin.isnull().equals(rough.isnull())
    assert abs(filled.skin - rough).where(given.skin.isnull()).mean() < 0.2
    assert abs(filled.tide[9] - wave[9]) < 0.1


@pytest.mark.filterwarnings("ignore:.*-9999")
def test_a_dataset_without_nan_is_filled_under_a_mask_or_a_code():
    truth = sea().fillna(15)
    observed = clouded(truth).notnull()
    masked = modefold.complete(xr.Dataset({"sst": truth.where(observed, 0)}), mask=observed)
    few = np.random.default_rng(0).random(truth.shape) > 0.02
    coded = modefold.complete(xr.Dataset({"sst": truth.where(few, -9999)}))
    assert abs(masked.sst - truth).mean() < 0.05
    assert abs(coded.sst - truth).max() < 1


def test_a_mask_of_a_dataset_is_never_passed_over():
    cloudy = xr.Dataset({"sst": clouded(sea())})
    with pytest.raises(ValueError, match="no variable"):
        modefold.complete(cloudy, never=xr.DataArray(np.ones((10, 12)), dims=("y", "x")))
    wave = xr.DataArray(np.sin(np.arange(40) / 6), {"time": DAYS})
    gappy = wave.where(np.arange(40) % 10 != 5)
    early = wave.time < DAYS[10]
    filled = modefold.complete(xr.Dataset({"a": gappy, "b": 2 * wave}), never=early)
    assert np.flatnonzero(filled.a.isnull()).tolist() == [5]
