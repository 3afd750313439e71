"""The trace-norm completion that an expert would write in NumPy or PyTorch.

This is the speed baseline: f32, no unfolding copies, Gram matrix and symmetric
eigensolver in place of an SVD, over-relaxed ADMM with a hand-tuned step. It solves

    minimise  mean over modes n of ||(W - c)_(n)||_tr   subject to  W = Y where observed,

with c the observed mean, and reports the time to come within --gap of the optimum.
The iteration count is found first, untimed, so no stopping test is charged to it.

    python tuned_admm.py TENSOR.npy MASK.npy [--torch cuda] [--gap 1e-4]
"""

import argparse
import json
import math
import time
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

Tensor: TypeAlias = Any  # a NumPy array or a PyTorch tensor

RELAXATION = 1.7
STEPS = (10.0, 15.0, 22.0, 33.0)
LONG_RUN = 150  # iterations whose result stands in for the optimum


def shrink_mode(xp: ModuleType, tensor: Tensor, mode: int, threshold: float) -> Tensor:
    """Soft-threshold the singular values of one unfolding."""
    size = tensor.shape[mode]
    view = tensor.reshape(math.prod(tensor.shape[:mode]), size, -1)
    flat = view.shape[2] < 16  # thin slabs starve a batched product
    if flat:
        rows = view.swapaxes(1, 2).reshape(-1, size)
        gram = rows.T @ rows
    else:
        gram = (view @ view.swapaxes(1, 2)).sum(0)
    values, vectors = xp.linalg.eigh(gram)
    gain = (1 - threshold / values.clip(1e-30) ** 0.5).clip(0)
    projector = (vectors * gain) @ vectors.T
    if flat:
        shrunk = (rows @ projector).reshape(view.shape[0], -1, size).swapaxes(1, 2)
    else:
        shrunk = projector @ view
    return shrunk.reshape(tensor.shape)


def iterates(xp: ModuleType, data: Tensor, mask: Tensor, step: float) -> Iterator[Tensor]:
    """Yield the estimate after each iteration; data has zero mean and unit variance."""
    threshold = math.sqrt(math.prod(data.shape)) / step
    estimate = data
    states = [data + 0 for _ in data.shape]
    while True:
        for mode, state in enumerate(states):
            move = shrink_mode(xp, 2 * estimate - state, mode, threshold)
            move -= estimate
            move *= RELAXATION
            state += move
        estimate = xp.where(mask, data, sum(states[1:], states[0]) / len(states))
        yield estimate


def objective(tensor: Tensor, xp: ModuleType = np) -> float:
    """Mean trace norm of the unfoldings, in f64, where the tensor lives."""
    tensor = xp.asarray(tensor, dtype=xp.float64)
    total = 0.0
    for mode, size in enumerate(tensor.shape):
        unfolding = tensor.swapaxes(0, mode).reshape(size, -1)
        total += float((xp.linalg.eigvalsh(unfolding @ unfolding.T).clip(0) ** 0.5).sum())
    return total / len(tensor.shape)


def take(sequence: Iterator[Tensor], count: int) -> Tensor:
    """The element at 1-based position `count`."""
    for _ in range(count):
        last = next(sequence)
    return last


def tune(xp: ModuleType, data: Tensor, mask: Tensor, gap: float) -> tuple[float, dict[str, Any]]:
    """The optimum, and the step that comes within `gap` of it in the fewest iterations."""
    early = {step: objective(take(iterates(xp, data, mask, step), 40), xp) for step in STEPS}
    ranked = sorted(STEPS, key=early.__getitem__)
    optimum = objective(take(iterates(xp, data, mask, ranked[0]), LONG_RUN), xp)
    count, step = LONG_RUN + 1, ranked[0]
    # The count has one minimum over the steps, so the early leader and its neighbours hold it.
    for trial in ranked[:3]:
        for index, estimate in zip(range(1, count), iterates(xp, data, mask, trial), strict=False):
            if objective(estimate, xp) <= optimum * (1 + gap):
                count, step = index, trial
                break
    return optimum, {"step": step, "iterations": count}


def race(xp: ModuleType, data: Tensor, mask: Tensor, gap: float) -> tuple[float, dict[str, Any]]:
    """Tune, then time exactly that many iterations."""
    optimum, tuned = tune(xp, data, mask, gap)
    step, count, times = tuned["step"], tuned["iterations"], []
    for _ in range(5):
        start = time.perf_counter()
        float(take(iterates(xp, data, mask, step), count).sum())  # waits for a GPU
        times.append(time.perf_counter() - start)
    return optimum, tuned | {"seconds": sorted(times)[2]}


def standardise(truth: Tensor, mask: Tensor) -> tuple[Tensor, float]:
    """Observed entries at zero mean and unit variance, the rest zero; and the scale."""
    seen = truth[mask].astype(np.float64)
    data = np.where(mask, (truth - seen.mean()) / seen.std(), 0)
    return data.astype(np.float32), float(seen.std())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tensor")
    parser.add_argument("mask")
    parser.add_argument("--gap", type=float, default=1e-4)
    parser.add_argument("--torch", metavar="DEVICE", help="use PyTorch: cuda or cpu")
    args = parser.parse_args()

    mask = np.load(args.mask) != 0
    data, scale = standardise(np.load(args.tensor), mask)
    xp: ModuleType = np
    if args.torch:
        xp = import_module("torch")
        data, mask = (xp.from_numpy(array).to(args.torch) for array in (data, mask))
    optimum, result = race(xp, data, mask, args.gap)
    print(json.dumps({"optimum": optimum * scale, **result}))


if __name__ == "__main__":
    main()
