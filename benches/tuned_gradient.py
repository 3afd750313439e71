"""The `gradient` completion that an expert would write in NumPy: the second speed baseline.

It solves the exact fit for a clip of frames x height x width x colour,
and reports the time to reach --psnr on the hidden entries. Scoring is not timed.

    python tuned_gradient.py CLIP.npy MASK.npy --psnr 30
"""

import argparse
import json
import time
from collections.abc import Iterator

import numpy as np
from scipy.fft import dctn, idctn

from tuned_admm import RELAXATION, Tensor, standardise

THRESHOLD = 2.0
# Arrays are held as colour x frames x height x width, so that slices are contiguous.
ACROSS, ORDERED = (0, 1), (1, 2, 3)
DCT = {"norm": "ortho", "workers": -1}


def difference(tensor: Tensor, mode: int) -> Tensor:
    return np.diff(tensor, axis=mode, append=np.take(tensor, [-1], mode))


def add_adjoint(total: Tensor, tensor: Tensor, mode: int) -> None:
    """Add the transposed difference of `tensor` to `total`."""
    total, tensor = total.swapaxes(0, mode), tensor.swapaxes(0, mode)
    total[1:] += tensor[:-1]
    total[:-1] -= tensor[:-1]


def shrink_slices(tensor: Tensor) -> Tensor:
    slices = dctn(tensor, axes=ACROSS, **DCT)
    values, vectors = np.linalg.eigh(slices @ slices.mT)
    gain = (1 - THRESHOLD / values.clip(1e-20) ** 0.5).clip(0)
    return idctn((vectors * gain[..., None, :]) @ vectors.mT @ slices, axes=ACROSS, **DCT)


def iterates(data: Tensor, mask: Tensor) -> Iterator[Tensor]:
    """Yield the estimate after each iteration; data has zero mean and unit variance."""
    waves = np.ix_(*(np.arange(data.shape[mode]) / data.shape[mode] for mode in ORDERED))
    diagonal = np.float32(1 + sum(2 - 2 * np.cos(np.pi * wave) for wave in waves))
    estimate, fit = data, data.copy()
    states = {mode: difference(data, mode) for mode in ORDERED}
    while True:
        fit += RELAXATION * (np.where(mask, data, 2 * estimate - fit) - estimate)
        total = fit.copy()
        for mode, state in states.items():
            slope = difference(estimate, mode)
            state += RELAXATION * (shrink_slices(2 * slope - state) - slope)
            add_adjoint(total, state, mode)
        estimate = idctn(dctn(total, axes=ORDERED, **DCT) / diagonal, axes=ORDERED, **DCT)
        yield estimate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("clip")
    parser.add_argument("mask")
    parser.add_argument("--psnr", type=float, required=True)
    args = parser.parse_args()

    truth, mask = (np.moveaxis(np.load(path), 3, 0).copy() for path in (args.clip, args.mask))
    mask = mask != 0
    data, scale = standardise(truth, mask)
    run, seconds, count, psnr = iterates(data, mask), 0.0, 0, 0.0
    while psnr < args.psnr and count < 200:
        start = time.perf_counter()
        estimate = next(run)
        seconds += time.perf_counter() - start
        count += 1
        error = (estimate * scale + truth[mask].mean()).clip(0, 255) - truth
        psnr = float(10 * np.log10(255**2 / np.mean(error[~mask] ** 2)))
    print(json.dumps({"psnr": psnr, "iterations": count, "seconds": seconds}))


if __name__ == "__main__":
    main()
