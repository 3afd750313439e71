import pickle
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.exceptions import ConvergenceWarning

import modefold
from modefold import TensorCompleter, complete
from samples import EXACT, Array, low_rank, may_reach_the_cap, outer_cube, relative_error

KEPT = np.ones((3, 3, 3), bool)
KEPT[0, 1, 2] = False


def unaligned(array: Array) -> Array:
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


LAYOUTS: dict[str, Callable[[Array], Any]] = {
    "fortran": np.asfortranarray,
    "reversed": lambda array: array[::-1].copy()[::-1],
    "strided": lambda array: np.repeat(array, 2, axis=1)[:, ::2],
    "big-endian": lambda array: array.astype(">f8"),
    "unaligned": unaligned,
    "objects": lambda array: array.astype(object),
    "lists": lambda array: array.tolist(),
    "masked": lambda array: np.ma.masked_array(np.nan_to_num(array, nan=-999), ~KEPT),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_changes_nothing(layout: str) -> None:
    holed = np.where(KEPT, outer_cube(), np.nan)
    expected = complete(holed, **EXACT)
    assert expected[0, 1, 2] == pytest.approx(6, abs=0.01)
    assert np.isnan(holed[0, 1, 2])
    np.testing.assert_array_equal(complete(LAYOUTS[layout](holed), **EXACT), expected, strict=True)


@pytest.mark.parametrize(
    ("given", "returned"),
    [("u1", "f4"), ("i2", "f4"), ("f2", "f4"), ("f4", "f4"), ("i8", "f8"), ("longdouble", "f8")],
)
def test_result_is_the_narrowest_float_that_holds_the_input(given: str, returned: str) -> None:
    filled = complete(outer_cube().astype(given), KEPT, **EXACT)
    assert filled.dtype == returned
    assert filled[0, 1, 2] == pytest.approx(6, abs=0.01)


@pytest.mark.parametrize("hidden", [np.nan, 0, -999])
@pytest.mark.parametrize("mask", [KEPT, KEPT * 1.0, KEPT.astype(np.uint8) * 255])
def test_values_under_a_mask_have_no_effect(hidden: float, mask: Array) -> None:
    filled = complete(np.where(KEPT, outer_cube(), hidden), mask, **EXACT)
    np.testing.assert_array_equal(filled, complete(outer_cube(), KEPT, **EXACT))


def test_integers_are_bounded_by_their_type_even_when_masked() -> None:
    masked = np.ma.masked_array(outer_cube().astype(np.uint8), ~KEPT)
    assert TensorCompleter(**EXACT).fit(masked).report_["params"]["bounds"] == [0, 255]


def test_frame_keeps_its_labels() -> None:
    frame = pd.DataFrame(outer_cube()[0], index=["c", "a", "b"], columns=["u", "v", "w"])
    holed = frame.astype("Int64")
    holed.loc["c", "v"] = pd.NA
    # Only the column whose fill is no integer changes its type.
    expected = frame.astype({"u": "Int64", "w": "Int64"})
    pd.testing.assert_frame_equal(complete(holed, **EXACT), expected, atol=0.01)


def test_fit_transform_neither_copies_nor_renames_the_result() -> None:
    holed = np.where(KEPT, outer_cube(), np.nan)
    completer = TensorCompleter(**EXACT)
    assert np.shares_memory(completer.fit_transform(holed), completer.completed_)
    filled = completer.set_output(transform="pandas").fit_transform(pd.DataFrame(holed[0]))
    assert list(filled.columns) == ["x0", "x1", "x2"]
    assert list(completer.completed_.columns) == [0, 1, 2]


def labelled(values: Array) -> xr.DataArray:
    coords = {"sensor": list("abcdefghij"[: values.shape[1]])}
    return xr.DataArray(values, coords, ("day", "sensor", "hour"), "flow", {"units": "m3"})


def test_xarray_keeps_its_labels_and_names_its_modes() -> None:
    truth, holed = low_rank((9, 8, 7))
    array = labelled(truth)
    mask = array.copy(data=~np.isnan(holed)).transpose("hour", "day", "sensor")
    settings: dict[str, Any] = {"penalty": "tubal", "lam": 0}
    by_name = complete(array, mask, slice_modes=["day", "hour"], scale_by="sensor", **settings)
    by_number = complete(holed, slice_modes=[0, 2], scale_by=1, **settings)
    xr.testing.assert_identical(by_name, array.copy(data=by_number))


def test_empty_slice_warns_with_the_name_of_its_mode() -> None:
    _, holed = low_rank((9, 8, 7))
    holed[:, 3] = np.nan
    with pytest.warns(UserWarning, match=r"\(sensor\) has no observation at index 3") as caught:
        complete(labelled(holed), **EXACT)
    assert caught[0].filename == __file__


@may_reach_the_cap
def test_chosen_settings_repeat_the_result_without_validation() -> None:
    truth, holed = low_rank((14, 12, 10))
    chosen = TensorCompleter().fit(holed)
    repeated = TensorCompleter(params=chosen.report_["params"]).fit(holed)
    assert relative_error(chosen.completed_, truth) < 0.02
    assert "validation" in chosen.report_
    assert "validation" not in repeated.report_
    np.testing.assert_allclose(repeated.completed_, chosen.completed_, atol=0.01)


@may_reach_the_cap
@pytest.mark.parametrize("penalty", ["trace", "envelope", "tucker"])
def test_transform_fills_a_slice_too_sparse_to_fill_alone(penalty: str) -> None:
    truth, holed = low_rank((21, 12, 10))
    new = np.where(np.random.default_rng(2).random((1, 12, 10)) < 0.3, truth[20:], np.nan)
    fitted = TensorCompleter(penalty=penalty).fit(holed[:20])
    holed[:] = 0  # The estimator must have its own copy.
    filled = pickle.loads(pickle.dumps(fitted)).transform(new)
    assert relative_error(filled, truth[20:]) < 0.1
    np.testing.assert_array_equal(filled[~np.isnan(new)], new[~np.isnan(new)])


def test_transform_checks_the_other_modes() -> None:
    array = labelled(low_rank((9, 8, 7))[1])
    fitted = TensorCompleter(**EXACT).fit(array[:7])
    assert fitted.transform(array[7:]).sensor.equals(array.sensor)
    with pytest.raises(ValueError, match="sensor"):
        fitted.transform(array[7:, ::-1])
    with pytest.raises(ValueError, match=r"shape \(8, 3\)"):
        fitted.transform(array.values[7:, :, :3])


def test_robust_fit_finds_the_outlier() -> None:
    truth, _ = low_rank((14, 12, 10))
    spoiled = truth.copy()
    spoiled[3, 4, 5] += 50
    fitted = TensorCompleter(robust=True).fit(spoiled)
    assert fitted.outliers_[3, 4, 5] == pytest.approx(50, abs=1)
    assert fitted.completed_[3, 4, 5] == pytest.approx(truth[3, 4, 5], abs=1)


def test_stopping_at_the_cap_is_a_warning() -> None:
    with pytest.warns(ConvergenceWarning, match="after 2 iterations"):
        fitted = TensorCompleter(max_iter=2, **EXACT).fit(low_rank((9, 8, 7))[1])
    assert fitted.report_["status"] == "max-iterations"


def test_gpu_agrees_with_cpu(gpu: str, monkeypatch: pytest.MonkeyPatch) -> None:
    _, holed = low_rank((9, 8, 7))
    monkeypatch.setenv("MODEFOLD_DEVICE", gpu)
    on_gpu = TensorCompleter(**EXACT).fit(holed)
    on_cpu = TensorCompleter(device="cpu", threads=3, **EXACT).fit(holed)
    assert on_gpu.report_["device"] == {"kind": "gpu", "name": modefold.devices()[0]["name"]}
    assert "3 threads" in on_cpu.report_["device"]["name"]
    np.testing.assert_allclose(on_gpu.completed_, on_cpu.completed_, atol=0.02)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"penalty": "ridge"}, 'penalty cannot be "ridge".*trace'),
        ({"lam": -1}, "lam is -1, but must be 0 or more"),
        ({"lam": np.nan}, "lam cannot be nan"),
        ({"max_iter": 0}, "max_iter is 0"),
        ({"ranks": [1, -1, 1]}, "ranks cannot be"),
        ({"ranks": np.array([9, 1, 1])}, "ranks is"),
        ({"scale_by": "day"}, "no mode is named 'day'"),
        ({"params": {"colour": 1}}, "colour"),
        ({"params": "report.json"}, "params is"),
        ({"threads": 0}, "threads is 0"),
        ({"mask": np.ones((2, 2))}, "does not broadcast"),
    ],
)
def test_bad_setting_is_named(settings: dict[str, Any], message: str) -> None:
    with pytest.raises(ValueError, match=message):
        complete(outer_cube(), **settings)


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (np.full((2, 2), np.nan), "nothing is observed"),
        ([[1, np.inf], [2, 3]], r"\[0, 1\] is inf"),
        ([1.0, np.nan], "2 or more modes"),
        (np.ones((2, 2, 0)), "an empty mode"),
        ([["a", "b"]], "real numbers"),
        (np.ones((2, 2), complex), "Complex"),
    ],
)
def test_bad_data_is_explained(tensor: Any, message: str) -> None:
    with pytest.raises(ValueError, match=message):
        complete(tensor)


def test_view_larger_than_memory_is_refused() -> None:
    with pytest.raises(MemoryError, match="100000 x 100000 x 100000"):
        complete(np.broadcast_to(np.float32(1), (100_000,) * 3))


def test_unknown_adapter_is_an_error() -> None:
    with pytest.raises(RuntimeError, match="no GPU"):
        complete(outer_cube(), device="gpu:99")
