"""Video and pictures under the default: accuracy, speed beside peers, and scaling."""

import time
from importlib import import_module
from pathlib import Path

import numpy as np

import numpy_patches
from harness import Array, Harness, Report, main, psnr

CARS = "complete data/video/cars.npy --mask data/video/keep10.npy -o out.npy --device cpu"
MOVING = "--penalty patches --ordered-modes 0,1,2 --patch 2,6,6 --lambda 1"
JOBS = [
    ("video/cars.npy", "video/keep10.npy", 38.3),
    ("video/hall.npy", "video/keep10.npy", 36.0),
    ("pictures/house.png", "pictures/house_keep30.png", 34.5),
    ("pictures/cameraman.png", "pictures/cameraman_keep30.png", 26.1),
    ("pictures/barbara.png", "pictures/barbara_keep30.png", 33.0),
    ("pictures/starfish.png", "pictures/starfish_keep10.npy", 26.4),
    ("pictures/astronaut.png", "pictures/astronaut_text.png", 25.5),
    ("pictures/astronaut.png", "pictures/astronaut_holes.png", 15.5),
    ("pictures/astronaut.png", "pictures/astronaut_keep20.png", 27.7),
]


def score(report: Report) -> float:
    return float(report["score"]["psnr"])


def accuracy(harness: Harness) -> None:
    for data, mask, least in JOBS:
        report = harness.run_measured(f"complete data/{data} --mask data/{mask} -o out.npy")
        honesty = report["expected_error"] / report["score"]["rmse"]
        note = f"{report['cpu']:.1f} CPU s, expected over true {honesty:.2f}"
        harness.check(
            f"{Path(data).stem}, {Path(mask).stem}", score(report), least=least, note=note
        )


def peer(harness: Harness) -> None:
    """Our time includes our start. The peer's leaves out its own, which is the better one."""
    truth, mask = np.load("data/video/cars.npy"), np.load("data/video/keep10.npy")
    harness.run(f"{CARS} --penalty gradient --lambda 0 --ordered-modes 0,1,2 --slice-modes 0,2")
    estimate, random, begun = np.load("out.npy"), np.random.default_rng(0), time.process_time()
    for noise in numpy_patches.NOISES:
        estimate = numpy_patches.sweep(estimate, mask, noise, random)
        if psnr(estimate.clip(0, 255)[~mask], truth[~mask]) >= 35.5:
            break
    theirs = time.process_time() - begun
    runs = (harness.run_measured(f"{CARS} {MOVING} --sweeps {sweeps}") for sweeps in range(2, 15))
    ours = next(run for run in runs if score(run) >= 35.5)
    note = f"{ours['cpu']:.2f} CPU s against {theirs:.0f}"
    harness.check("cars to 35.5 dB: times NumPy's speed", theirs / ours["cpu"], least=20, note=note)


def scratch(harness: Harness) -> None:
    samples = import_module("skimage.data")
    inpaint = import_module("skimage.restoration").inpaint_biharmonic
    pictures: dict[str, Array] = {
        "retina": samples.retina()[200:1224, 200:1224],
        "hubble": samples.hubble_deep_field(),
    }
    for name, picture in pictures.items():
        y, x = np.indices(picture.shape[:2])
        holes = np.abs(y - 100 - 0.7 * x - 40 * np.sin(x / 90)) < 2.5
        np.save("in.npy", picture)
        np.save("mask.npy", ~holes[..., None])
        seconds = []
        for _ in range(3):
            begun = time.process_time()
            filled = 255 * inpaint(picture * ~holes[..., None], holes, channel_axis=-1)
            seconds.append(time.process_time() - begun)
        run = harness.run_measured("complete in.npy --mask mask.npy -o out.npy")
        harness.check(
            f"scratch, {name}: PSNR", score(run), least=psnr(filled[holes], picture[holes])
        )
        theirs = float(np.median(seconds))
        note = f"{run['cpu']:.2f} CPU s against {theirs:.2f}"
        harness.check(f"scratch, {name}: over biharmonic", run["cpu"] / theirs, most=10, note=note)


def scaling(harness: Harness) -> None:
    clip, runs = np.load("data/video/cars.npy")[:16, 24:88, 40:120], []
    for frames, rows, columns in ((1, 1, 1), (10, 1, 1), (1, 2, 5)):
        more = [
            (0, (times - 1) * size)
            for times, size in zip((frames, rows, columns, 1), clip.shape, strict=True)
        ]
        np.save("in.npy", np.pad(clip, more, "symmetric"))
        runs.append(harness.run_measured(f"complete in.npy --keep 0.1 -o out.npy {MOVING}"))
    for name, run in zip(("frames", "pixels"), runs[1:], strict=True):
        for measure in ("cpu", "megabytes"):
            harness.check(
                f"10 times the {name}: {measure}", run[measure] / runs[0][measure], most=12
            )


def backends(harness: Harness) -> None:
    np.save("in.npy", np.load("data/video/cars.npy")[8:16, 30:70, 60:108])
    line = f"complete in.npy --keep 0.1 -o out.npy {MOVING} --sweeps 8 --device"
    apart = score(harness.run(f"{line} gpu")) - score(harness.run(f"{line} cpu"))
    harness.check("a crop of cars: dB between the backends", abs(apart), most=0.1)


if __name__ == "__main__":
    sections = (accuracy, peer, scratch, scaling, backends)
    main(__doc__, {section.__name__: section for section in sections})
