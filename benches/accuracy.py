"""Prints the manual's accuracy table: each data set against each penalty, auto and two peers."""

from collections.abc import Callable
from importlib import import_module

import numpy as np

from harness import Array, Harness, main, psnr, rmse

PENALTIES = (
    "trace",
    "envelope",
    "latent",
    "truncated",
    "tubal",
    "gradient",
    "tucker",
    "cp",
    "patches",
    "auto",
)


def tensorly(tensor: Array, mask: Array) -> Array:
    """Masked CP, at the rank that does best on a fifth of the observations."""
    library, parafac = import_module("tensorly"), import_module("tensorly.decomposition").parafac
    mean = tensor[mask].mean()

    def fit(rank: int, seen: Array) -> Array:
        model = parafac(
            np.where(seen, tensor - mean, 0), rank, mask=seen, init="random", random_state=0
        )
        return np.asarray(library.cp_to_tensor(model) + mean)

    kept = mask & (np.random.default_rng(1).random(mask.shape) < 0.8)
    return fit(
        min(
            (3, 10, 30), key=lambda rank: rmse(fit(rank, kept)[mask & ~kept], tensor[mask & ~kept])
        ),
        mask,
    )


def interpolation(tensor: Array, mask: Array) -> Array:
    """A Gaussian-weighted mean of the observed neighbours, at the width that validates best."""
    blur = import_module("scipy.ndimage").gaussian_filter

    def fit(width: float, seen: Array) -> Array:
        widths = [width if size > 4 else 0 for size in tensor.shape]
        total, weight = blur(np.where(seen, tensor, 0), widths), blur(seen.astype(float), widths)
        return np.asarray((total + 1e-9 * tensor[seen].mean()) / (weight + 1e-9))

    kept = mask & (np.random.default_rng(1).random(mask.shape) < 0.8)
    return fit(
        min(
            (0.5, 0.7, 1, 1.5, 2.5),
            key=lambda width: rmse(fit(width, kept)[mask & ~kept], tensor[mask & ~kept]),
        ),
        mask,
    )


def array_row(data: str, kept: str) -> Callable[[Harness], None]:
    def row(harness: Harness) -> None:
        tensor = np.load(f"data/{data}.npy").astype(np.float64)
        mask, score = (
            np.load(f"data/{kept}.npy") & np.isfinite(tensor),
            psnr if data.startswith("video") else rmse,
        )
        line = f"complete data/{data}.npy --mask data/{kept}.npy -o out.npy --penalty"
        ours = [
            # On a clip, Tucker's search of the ranks takes longer than the rest of the table.
            np.nan
            if (name, score) == ("tucker", psnr)
            else harness.run(f"{line} {name}")["score"][score.__name__]
            for name in PENALTIES
        ]
        peers = [
            score(peer(tensor, mask)[~mask], tensor[~mask]) for peer in (tensorly, interpolation)
        ]
        print_row(f"{data}, {kept.split('/')[1]}, {score.__name__.upper()}", ours + peers)

    return row


def exam_row(harness: Harness) -> None:
    train, test = (
        np.loadtxt(f"data/school/cells_{part}.csv", int, delimiter=",", skiprows=1)
        for part in ("train", "test")
    )
    sums, counts = np.zeros((2, *(np.vstack([train, test])[:, :-1].max(0) + 1)))
    np.add.at(sums, tuple(train[:, :-1].T), train[:, -1])
    np.add.at(counts, tuple(train[:, :-1].T), 1)
    line = (
        "complete data/school/cells_train.csv --index school,gender,vr_band,ethnic,year "
        "--value score --at data/school/cells_test.csv -o out.csv --penalty"
    )
    ours = [harness.run(f"{line} {penalty}")["score"]["rmse"] for penalty in PENALTIES]
    peers = [
        rmse(peer(sums / counts.clip(1), counts > 0)[tuple(test[:, :-1].T)], test[:, -1])
        for peer in (tensorly, interpolation)
    ]
    print_row("exam cells, RMSE", ours + peers)


def print_row(name: str, figures: list[float]) -> None:
    cells = ["not run" if np.isnan(figure) else f"{figure:.2f}" for figure in figures]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(
        __doc__,
        {
            "header": lambda _: print(
                f"| Data | {' | '.join(PENALTIES)} | TensorLy | interpolation |\n|{'---|' * 13}"
            ),
            "cars": array_row("video/cars", "video/keep10"),
            "hall": array_row("video/hall", "video/keep10"),
            "entries": array_row("traffic/hangzhou", "traffic/keep_random60"),
            "days": array_row("traffic/hangzhou", "traffic/keep_days60"),
            "exam": exam_row,
        },
    )
