"""Completion by groups of similar patches in NumPy: the peer that `pictures.py` races.

The last mode holds the channels, and every other mode is ordered.
"""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from harness import Array

# Patch size, step between references and search reach, along each ordered mode.
SIZE, STEP, REACH = (2, 6, 6), (2, 5, 5), (3, 5, 5)
NOISES = (6, 5, 4, 3, 2, 2, 2, 2)
COUNT, REFITTED = 100, 14


def neighbours(windows: Array, reference: tuple[int, ...], reach: Sequence[int]) -> Array:
    """The corners of the patches most like the reference, itself first."""
    low = [max(0, at - far) for at, far in zip(reference, reach, strict=True)]
    near = windows[
        tuple(
            slice(start, at + far + 1) for start, at, far in zip(low, reference, reach, strict=True)
        )
    ]
    grid = near.shape[: len(reference)]
    differences = (near - windows[reference]).reshape(np.prod(grid), -1)
    distances = np.einsum("ij,ij->i", differences, differences)
    distances[np.ravel_multi_index(np.subtract(reference, low), grid)] = -1
    return np.asarray(np.stack(np.unravel_index(np.argsort(distances)[:COUNT], grid), 1) + low)


def condition(group: Array, seen: Array, noise: float) -> tuple[Array, float]:
    """The first len(seen) patches, each from its own observations and the others' covariance."""
    mean = group.mean(0)
    spread = (group - mean) / np.float32(np.sqrt(len(group)))
    counts = seen.sum(1)
    width = max(counts.max(), 1)
    at = np.argsort(~seen, 1, kind="stable")[:, :width]
    live = np.arange(width) < counts[:, None]
    design = spread.T[at] * live[..., None]
    patches = np.arange(len(seen))
    design[patches, :, patches] = 0
    residuals = (np.take_along_axis(group[patches], at, 1) - mean[at]) * live
    gram = design @ design.transpose(0, 2, 1) + np.float32(noise**2) * np.eye(width, dtype="f4")
    codes = np.linalg.solve(gram, residuals[..., None]).transpose(0, 2, 1) @ design
    return mean + codes[:, 0] @ spread, 1 / (np.mean(spread**2) * len(group) + noise**2)


def sweep(estimate: Array, mask: Array, noise: float, rng: np.random.Generator) -> Array:
    strides = np.array(estimate.strides) // estimate.itemsize
    offsets = np.indices((*SIZE, estimate.shape[-1])).reshape(estimate.ndim, -1).T @ strides
    windows = sliding_window_view(estimate.mean(-1), SIZE)
    values, seen = estimate.ravel(), mask.ravel()
    total, weights = np.zeros(values.size), np.zeros(values.size)
    axes = [
        np.unique(np.r_[0, np.arange(rng.integers(s), n, s), n - 1])
        for n, s in zip(windows.shape, STEP, strict=False)
    ]
    for reference in itertools.product(*axes):
        if seen[np.dot(reference, strides[:-1]) + offsets].all():
            continue
        cells = (neighbours(windows, reference, REACH) @ strides[:-1])[:, None] + offsets
        fitted, weight = condition(values[cells], seen[cells[:REFITTED]], noise)
        np.add.at(total, cells[:REFITTED].ravel(), (weight * fitted).ravel().astype(float))
        np.add.at(weights, cells[:REFITTED].ravel(), float(weight))
    return (
        np.where(seen, values, total / np.maximum(weights, 1e-30)).reshape(mask.shape).astype("f4")
    )
