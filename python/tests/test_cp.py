import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import modefold


@pytest.fixture
def planted():
    random = np.random.default_rng(0)
    truth = np.einsum("ir,jr,kr->ijk", *(0.1 + random.random((size, 2)) ** 2 for size in (9, 8, 7)))
    return truth, np.where(random.random(truth.shape) < 0.7, truth, np.nan)


def expand(weights, factors):
    return np.einsum("r,ir,jr,kr->ijk", weights, *factors)


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_cp_gives_weights_and_factors_in_the_arrays_type(planted, kind):
    truth, holed = planted
    weights, factors = modefold.ops.cp(holed.astype(kind), 2, nonnegative=True)
    assert {array.dtype for array in (weights, *factors)} == {np.dtype(kind)}
    assert min(factor.min() for factor in factors) >= 0
    assert np.abs(expand(weights, factors) - truth).max() < 1e-3


def test_cp_refuses_bad_input_and_warns_of_a_rank_too_high(planted):
    for tensor, rank in ((planted[1], 0), (planted[1], -1), (np.ones(3), 1), (np.ones((0, 2)), 1)):
        with pytest.raises(ValueError, match=r"rank|tensor"):
            modefold.ops.cp(tensor, rank)
    with pytest.warns(UserWarning, match="lower rank"):
        modefold.ops.cp(planted[0] + np.random.default_rng(1).normal(0, 0.01, (9, 8, 7)), 6)


@pytest.mark.parametrize("settings", [{"factors": True}, {"penalty": "cp", "rank": 2}])
def test_factors_carry_an_arrays_coordinates(planted, settings):
    truth, holed = planted
    array = xr.DataArray(holed, {"sample": list("abcdefghi")}, ("sample", "emission", "excitation"))
    done = pickle.loads(pickle.dumps(modefold.TensorCompleter(**settings).fit(array)))
    assert [factor.dims for factor in done.factors_] == [(name, "component") for name in array.dims]
    assert done.factors_[0].sel(sample="c").shape == (2,)
    assert done.core_ is None
    assert np.abs(expand(done.weights_, done.factors_) - truth).max() < 1e-3


def test_other_penalties_have_no_factors(planted):
    assert not hasattr(modefold.TensorCompleter(penalty="none").fit(planted[1]), "factors_")
    tucker = modefold.TensorCompleter(penalty="tucker", ranks=[2, 2, 1], lam=0.1).fit(planted[1])
    assert tucker.core_.shape == (2, 2, 1)
    assert [len(weights) for weights in tucker.weights_] == [2, 2, 1]


def test_frames_and_cells_label_their_factors():
    frame = pd.DataFrame(np.outer([1.0, 2, 2], [3, 4]), list("xyz"), ["p", "q"])
    rows, columns = modefold.TensorCompleter(factors=True, rank=1).fit(frame).factors_
    assert rows.loc["x", 1] == pytest.approx(1 / 3, abs=1e-4)
    assert columns.loc["q", 1] == pytest.approx(0.8, abs=1e-4)
    long = frame.reset_index(names="site").melt("site")
    done = modefold.complete_cells(long, ["site", "variable"], "value", factors=True, rank=1)
    assert done.attrs["factors"]["variable"]["p"] == pytest.approx([0.6], abs=1e-4)
    assert done.attrs["weights"] == pytest.approx([15], abs=1e-2)


@pytest.mark.parametrize("modes", [[0], [1], [0, 2]])
def test_only_the_listed_modes_are_nonnegative(modes):
    random = np.random.default_rng(0)
    truth = [random.normal(size=(size, 3)) for size in (20, 15, 12)]
    truth = [np.abs(factor) if mode in modes else factor for mode, factor in enumerate(truth)]
    tensor = np.einsum("ir,jr,kr->ijk", *truth)
    weights, factors = modefold.ops.cp(tensor, 3, nonnegative=modes)
    assert [mode for mode, factor in enumerate(factors) if factor.min() >= 0] == modes
    assert np.abs(np.einsum("r,ir,jr,kr->ijk", weights, *factors) - tensor).max() < 0.02
