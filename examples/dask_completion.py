"""Completes an array that is larger than memory, a few slices of mode 0 at a time.

    python examples/dask_completion.py INPUT.npy OUTPUT_FOLDER --chunk 48 --overlap 4

NaN is missing. The output has a .npy file for each chunk; `dask.array.from_npy_stack` opens it.
"""

import argparse
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import delayed
from numpy.typing import NDArray

import modefold
from dask_cluster import local_client


def complete_in_chunks(array: da.Array, overlap: int, **settings: Any) -> da.Array:
    """Each chunk is solved with `overlap` slices of its neighbours, which hides the seams."""
    # Settings are chosen once, so that all chunks agree and none pays for validation. Some depend
    # on the tensor's size, so the sample is as large as a chunk with its overlap.
    sample = array[: array.chunksize[0] + 2 * overlap].compute()
    chosen = modefold.TensorCompleter(**settings).fit(sample)
    filled: da.Array = array.map_overlap(
        modefold.complete,
        depth={0: overlap},
        boundary="none",
        meta=chosen.completed_[:0],
        **settings | {"params": chosen.report_["params"]},
    )
    return filled


def open_in_chunks(path: str, length: int) -> da.Array:
    """Each worker reads its own chunks. A memory map in the graph would be sent whole."""

    def read(start: int) -> NDArray[Any]:
        return np.array(np.load(path, mmap_mode="r")[start : start + length])

    whole = np.load(path, mmap_mode="r")
    chunks = [
        da.from_delayed(delayed(read)(start), whole[start : start + length].shape, whole.dtype)
        for start in range(0, len(whole), length)
    ]
    array: da.Array = da.concatenate(chunks)
    return array


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input")
    parser.add_argument("output")
    parser.add_argument("--chunk", type=int, default=48)
    parser.add_argument("--overlap", type=int, default=4)
    arguments = parser.parse_args()
    with local_client():
        holed = open_in_chunks(arguments.input, arguments.chunk)
        da.to_npy_stack(arguments.output, complete_in_chunks(holed, arguments.overlap))
