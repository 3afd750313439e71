"""Compression to a bound on every entry, beside SZ3."""

from pathlib import Path

import numpy as np
from pysz import sz, szConfig, szErrorBoundMode

from harness import Harness, main


def beside_sz3(harness: Harness) -> None:
    for name in ("amino/amino", "video/hall"):
        array = np.ascontiguousarray(np.load(f"data/{name}.npy"), np.float32)
        np.save("in.npy", array)
        for share in (1e-2, 1e-3):
            bound = share * float(np.ptp(array))
            ours = harness.run(f"compress in.npy --max-error {bound} -o packed")
            harness.run("decompress packed -o out.npy")
            config = szConfig()
            config.errorBoundMode, config.absErrorBound = szErrorBoundMode.ABS, bound
            _, theirs = sz.compress(array, config)
            ratio = array.nbytes / Path("packed").stat().st_size
            harness.check(
                f"{name}, {share:g} of its range: the greatest error over the bound",
                float(np.abs(np.load("out.npy") - array.astype(float)).max()) / bound,
                most=1,
                note=f"ratio {ratio:.1f} in {ours['seconds']:.2f} s; SZ3's {theirs:.1f}",
            )


if __name__ == "__main__":
    main(__doc__, {"beside_sz3": beside_sz3})
