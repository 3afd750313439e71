from collections.abc import Callable
from typing import Any

import numpy as np
import pytest

from modefold import compress, decompress, ops
from samples import low_rank, relative_error

TENSOR = np.random.default_rng(0).normal(size=(4, 5, 6)).astype(np.float32)


@pytest.fixture(params=["cpu", "gpu"])
def device(request: pytest.FixtureRequest) -> str:
    return "cpu" if request.param == "cpu" else str(request.getfixturevalue("gpu"))


def test_products_match_numpy(device: str) -> None:
    other, matrix = TENSOR.transpose(0, 2, 1), TENSOR[0].T
    np.testing.assert_allclose(ops.matmul(TENSOR, other, device=device), TENSOR @ other, atol=1e-4)
    product = ops.mode_product(TENSOR, matrix, 1, device=device)
    np.testing.assert_allclose(product, np.einsum("ijk,rj->irk", TENSOR, matrix), atol=1e-4)


@pytest.mark.parametrize("mode", [0, 1, -1])
def test_fold_undoes_unfold(device: str, mode: int) -> None:
    matrix = ops.unfold(TENSOR, mode, device=device)
    np.testing.assert_array_equal(matrix, np.moveaxis(TENSOR, mode, 0).reshape(len(matrix), -1))
    np.testing.assert_array_equal(ops.fold(matrix, mode, TENSOR.shape, device=device), TENSOR)


def test_svd_and_prox_match_numpy(device: str) -> None:
    u, s, vt = ops.svd(TENSOR, device=device)
    np.testing.assert_allclose(s, np.linalg.svd(TENSOR, compute_uv=False), atol=1e-4)
    np.testing.assert_allclose(u * s[:, None] @ vt, TENSOR, atol=1e-4)
    shrunk = np.maximum(s - 1, 0)
    point, value = ops.prox(TENSOR, 1, device=device)
    np.testing.assert_allclose(point, u * shrunk[:, None] @ vt, atol=1e-3)
    assert value == pytest.approx(shrunk.sum(), rel=1e-3)
    assert ops.prox(TENSOR, 1, spared=2, device=device)[1] == pytest.approx(
        shrunk[:, 2:].sum(), rel=1e-3
    )


def test_tucker_finds_the_ranks_and_expands_back() -> None:
    truth, _ = low_rank((9, 8, 7))
    core, factors = ops.tucker(truth, tolerance=1e-5)
    assert core.shape == (2, 2, 2)
    np.testing.assert_allclose(ops.expand(core, factors), truth, atol=1e-6)
    assert ops.tucker(truth, [1, 2, 2])[0].shape == (1, 2, 2)


def test_mixed_operands_take_the_wider_type() -> None:
    assert ops.matmul(TENSOR, np.eye(6, dtype=np.uint8)).dtype == np.float32
    assert ops.matmul(TENSOR, np.eye(6)).dtype == np.float64


@pytest.mark.parametrize("dtype", ["bool", "uint8", ">i4", "float16", "float32", "float64"])
def test_compression_keeps_its_bound_and_the_type(dtype: str) -> None:
    array = (100 + 90 * np.sin(np.indices((20, 30, 40)).sum(axis=0) / 9)).astype(dtype).T
    file = compress(array, error=0.01)
    restored = decompress(file)
    assert len(file) < array.nbytes / 5
    assert restored.dtype.name == array.dtype.name
    assert relative_error(restored, array.astype(float)) <= 0.01


BAD_CALLS: dict[str, Callable[[], Any]] = {
    "can multiply": lambda: ops.matmul(TENSOR, TENSOR),
    "mode is 3": lambda: ops.unfold(TENSOR, 3),
    "shape has -1": lambda: ops.fold(TENSOR[0], 0, (5, -1)),
    "matrix has 3 axes": lambda: ops.mode_product(TENSOR, TENSOR, 0),
    "must be finite": lambda: ops.svd([[1, np.nan]]),
    "not empty": lambda: ops.svd(np.ones((0, 3))),
    "not both": lambda: ops.prox(TENSOR, 1, alpha=1, spared=1),
    "one of ranks and tolerance": lambda: ops.tucker(TENSOR),
    "the core's shape": lambda: ops.expand(TENSOR, [np.eye(4)]),
    "core is": lambda: ops.expand(1.0, []),
    "at most 32 axes": lambda: ops.fold(np.ones((1, 1)), 0, [1] * 33),
    "one of psnr and error": lambda: compress(TENSOR),
    "damaged|cut short": lambda: decompress(compress(np.ones((50, 50)), psnr=30)[:-9]),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_bad_call_is_explained(message: str) -> None:
    with pytest.raises(ValueError, match=message):
        BAD_CALLS[message]()


def test_solve_matches_numpy_in_any_layout():
    random = np.random.default_rng(0)
    factors, sides = random.normal(size=(4, 3, 6, 9)), random.normal(size=(4, 3, 6, 2))
    matrices = np.asfortranarray(factors @ factors.swapaxes(2, 3))
    expected = np.linalg.solve(matrices, sides)
    np.testing.assert_allclose(ops.solve(matrices, sides), expected)
    np.testing.assert_allclose(ops.solve(matrices, sides[..., 1]), expected[..., 1])
    with pytest.raises(ValueError, match="positive definite"):
        ops.solve(-matrices, sides)


def test_compression_bounds_every_entry_and_returns_what_is_missing():
    given = np.tile(TENSOR, (4, 4, 4))
    given[0, 0], given[1, 1] = np.nan, -9999
    back = decompress(compress(given, max_error=0.05, na=-9999))
    np.testing.assert_allclose(back, given, rtol=0, atol=0.05)
    assert (back[1, 1] == -9999).all()
