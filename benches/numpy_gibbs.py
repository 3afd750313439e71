"""Bayesian CP by Gibbs sampling in NumPy and SciPy: the baseline of `cp` on ratings."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import svds

from harness import Array

SWEEPS, BURN_IN = 120, 20


def draw_prior(rows: Array, random: np.random.Generator) -> tuple[Array, Array]:
    """The mean and precision of a mode's rows."""
    count, width = rows.shape
    scatter = 0.1 * np.eye(width) + count * np.cov(rows.T, bias=True)
    root = (
        random.normal(size=(count + width + 1, width))
        @ np.linalg.cholesky(np.linalg.inv(scatter)).T
    )
    precision = root.T @ root
    shake = np.linalg.solve(np.linalg.cholesky(count * precision).T, random.normal(size=width))
    return rows.mean(0) + shake, precision


def pattern(cells: Sequence[Array], shape: Sequence[int], mode: int) -> Array:
    """For a matrix: 30 directions of where each index of a mode was observed, and how often."""
    ends = (cells[mode], cells[1 - mode])
    counts = np.bincount(ends[0], minlength=shape[mode])
    seen = sparse.csr_array((counts[ends[0]] ** -0.5, ends), (shape[mode], shape[1 - mode]))
    vectors, values, _ = svds(seen, 30, rng=0)
    features = np.column_stack([vectors * values, np.log1p(counts) / 10])
    return np.where(counts[:, None] > 0, features, np.average(features, 0, counts))


def draw_means(
    rows: Array, features: Array, precision: Array, ridge: float, random: np.random.Generator
) -> tuple[Array, float]:
    """What centred features predict of the rows, and the next ridge on their weights."""
    count, width = features.shape
    noise = random.normal(size=(count + width, len(precision)))
    noise = noise @ np.linalg.inv(np.linalg.cholesky(precision))
    right = features.T @ (rows + noise[:count]) + np.sqrt(ridge) * noise[count:]
    weights = np.linalg.solve(features.T @ features + ridge * np.eye(width), right)
    size = np.sum(weights @ precision * weights)
    return features @ weights, random.gamma((weights.size + 1) / 2, 2 / (1 + size))


def complete(
    cells: Sequence[Array],
    values: Array,
    shape: Sequence[int],
    wanted: Sequence[Array],
    rank: int,
    sides: Sequence[Array] | None = None,
) -> Array:
    """The mean at `wanted`. Like `cells`, that has an array of indices for each mode."""
    random, y = np.random.default_rng(0), (values - values.mean()) / values.std()
    modes, count, upper = range(len(shape)), len(y), np.triu_indices(rank + 1)
    # A row holds the loadings, then an additive effect.
    rows = [np.c_[0.3 * random.normal(size=(size, rank)), np.zeros(size)] for size in shape]
    sums = [
        sparse.csr_array((np.ones(count), (at, np.arange(count))), (size, count))
        for at, size in zip(cells, shape, strict=True)
    ]

    def parts(at: Sequence[Array], among: Sequence[int]) -> tuple[Array, Array]:
        taken = np.array([rows[mode][at[mode]] for mode in among])
        return taken[..., :-1].prod(0), taken[..., -1].sum(0)

    sharpness, draws = 1.0, []
    means, ridges = [np.zeros_like(own) for own in rows], [1.0] * len(shape)
    for sweep in range(SWEEPS):
        for mode in modes:
            products, effects = parts(cells, [other for other in modes if other != mode])
            design, target = np.c_[products, np.ones(count)], y - effects
            mean, precision = draw_prior(rows[mode] - means[mode], random)
            if sides:
                features = sides[mode] - sides[mode].mean(0)
                means[mode], ridges[mode] = draw_means(
                    rows[mode] - mean, features, precision, ridges[mode], random
                )
            grams = np.empty((shape[mode], rank + 1, rank + 1))
            pairs = sums[mode] @ (design[:, upper[0]] * design[:, upper[1]])
            grams[:, upper[0], upper[1]] = grams[:, upper[1], upper[0]] = pairs
            posterior = precision + sharpness * grams
            pull = (
                sharpness * (sums[mode] @ (design * target[:, None]))
                + (mean + means[mode]) @ precision
            )
            shake = np.linalg.cholesky(posterior) @ random.normal(size=(shape[mode], rank + 1, 1))
            rows[mode] = np.linalg.solve(posterior, pull[..., None] + shake)[..., 0]
        errors = target - (design * rows[mode][cells[mode]]).sum(1)
        sharpness = random.gamma(count / 2, 2 / (errors @ errors))
        if sweep >= BURN_IN:
            products, effects = parts(wanted, modes)
            draws.append(products.sum(1) + effects)
    return np.asarray(np.mean(draws, 0) * values.std() + values.mean())
