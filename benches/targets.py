"""Checks accuracy on the public data sets, from the files that the command writes."""

import subprocess
from pathlib import Path

import numpy as np

import tuned_admm
from harness import EXACT_TRACE, Array, Harness, main, psnr, save_gappy

CELLS = (
    "--index school,gender,vr_band,ethnic,year --value "
    "score --at data/school/cells_test.csv -o out.csv"
)
CARS = "complete data/video/cars.npy --mask data/video/keep10.npy -o out.npy"


def exact_fits(harness: Harness) -> None:
    tensor, mask = np.load("data/video/cars.npy"), np.load("data/video/keep10.npy")
    for device in ("gpu", "cpu"):
        trace = harness.run(f"{CARS} {EXACT_TRACE} --device {device}")["score"]["psnr"]
        objective = tuned_admm.objective(np.load("out.npy") - tensor[mask].mean())
        harness.check(f"trace, cars, {device}: gap", abs(objective / 104883.35 - 1), most=1e-4)
        harness.check(f"trace, cars, {device}: PSNR", trace, least=18.795, most=18.805)
        line = (
            "complete data/traffic/hangzhou.npy --mask data/traffic/keep_random60.npy "
            f"-o out.npy {EXACT_TRACE} --center none --device {device}"
        )
        harness.check(
            f"trace, Hangzhou, {device}: RMSE",
            harness.run(line)["score"]["rmse"],
            least=31.71,
            most=31.91,
        )
    harness.check(
        "envelope, cars: dB above trace",
        harness.run(f"{CARS} --penalty envelope --lambda 0")["score"]["psnr"] - trace,
        least=0.4,
    )
    trace, envelope = (
        harness.run(f"complete data/school/cells_train.csv {CELLS} --penalty {penalty}")["score"][
            "rmse"
        ]
        for penalty in ("trace", "envelope")
    )
    harness.check("trace, exam cells: RMSE", trace, most=11.05)
    harness.check("envelope, exam cells: RMSE", envelope, most=trace)


def moved_modes(harness: Harness) -> None:
    """The default does not rely on their order. default.py reverses Hangzhou's."""
    mask, order = np.load("data/video/keep10.npy"), (3, 1, 0, 2)
    for clip, target in (("cars", 30.1), ("hall", 33.6)):
        tensor = np.load(f"data/video/{clip}.npy")
        save_gappy("moved.npy", tensor.transpose(order), mask.transpose(order))
        report = harness.run("complete moved.npy -o out.npy")
        filled = np.load("out.npy").transpose(np.argsort(order))
        note = f"{report['params']['penalty']}, {report['seconds']:.1f} s"
        score = psnr(filled[~mask], tensor[~mask])
        harness.check(f"auto, {clip}, moved: PSNR", score, least=target, note=note)
    flags = CELLS.replace("school,gender,vr_band,ethnic,year", "year,ethnic,school,gender,vr_band")
    report = harness.run(f"complete data/school/cells_train.csv {flags}")
    note = f"{report['params']['penalty']}, {report['seconds']:.1f} s"
    harness.check("auto, exam cells, moved: RMSE", report["score"]["rmse"], most=10.12, note=note)


def robust(harness: Harness) -> None:
    tensor, random = np.load("data/video/hall.npy"), np.random.default_rng(0)
    np.save(
        "in.npy",
        np.where(
            random.random(tensor.shape) < 0.1, 255 * random.integers(2, size=tensor.shape), tensor
        ).astype(np.uint8),
    )
    np.save("mask.npy", random.random(tensor.shape) < 0.5)
    report = harness.run("complete in.npy --mask mask.npy --robust -o out.npy")
    harness.check(
        "robust, hall: PSNR",
        psnr(np.load("out.npy"), tensor),
        least=37,
        note=f"{report['params']}, {report['seconds']:.1f} s",
    )


def windows(harness: Harness) -> None:
    # A lossless copy lets this script see the same pixels as the command.
    ffmpeg = [
        "ffmpeg",
        "-v",
        "error",
        "-y",
        "-i",
        "data/video/bottles_full.mp4",
        "-frames:v",
        "128",
        "-vf",
        "scale=160:90",
        "-pix_fmt",
        "yuv444p",
        "clip.y4m",
    ]
    subprocess.run(ffmpeg, check=True)
    harness.run(f"complete clip.y4m -o truth.npy {EXACT_TRACE} --max-iter 1")
    truth, reports, by_frame = np.load("truth.npy"), [], []
    for flags in ("", "--window 128"):
        reports.append(harness.run(f"complete clip.y4m --keep 0.2 -o out.npy {flags}"))
        by_frame.append(
            np.array([psnr(*pair) for pair in zip(np.load("out.npy"), truth, strict=True)])
        )
    in_windows, whole = (report["score"]["psnr"] for report in reports)
    harness.check(
        "128 frames: dB lost in windows",
        whole - in_windows,
        most=0.5,
        note=f"{in_windows:.2f} against {whole:.2f}",
    )
    edges = np.array([edge + side for edge in (40, 48, 80, 88, 120) for side in (-1, 0)])
    dips = (by_frame[0][edges - 1] + by_frame[0][edges + 1]) / 2 - by_frame[0][edges]
    harness.check("128 frames: worst dip at a window's edge, dB", dips.max(), most=1)


def timestamps(harness: Harness) -> None:
    tensor, mask = np.load("data/traffic/hangzhou.npy"), np.load("data/traffic/keep_random60.npy")
    for name, wanted in (("seen.csv", mask), ("hidden.csv", ~mask)):
        station, day, slot = np.nonzero(wanted & np.isfinite(tensor))
        stamps = np.datetime64("2019-01-01T06:00") + (day * 1440 + slot * 10).astype(
            "timedelta64[m]"
        )
        rows = (
            f"{a},{b},{c:g}\n"
            for a, b, c in zip(station, stamps, tensor[station, day, slot], strict=True)
        )
        Path(name).write_text("station,timestamp,count\n" + "".join(rows))
    table = harness.run(
        "complete seen.csv --index station --time timestamp --every "
        "10min --value count --at hidden.csv -o out.csv"
    )
    array = harness.run(
        "complete data/traffic/hangzhou.npy --mask data/traffic/keep_random60.npy -o out.npy"
    )
    harness.check(
        "Hangzhou by --time: RMSE over the array's",
        table["score"]["rmse"] / array["score"]["rmse"],
        least=0.98,
        most=1.02,
    )


def split(source: str, first: Array) -> None:
    """Deals a table's rows into first.csv and second.csv."""
    header, *rows = Path(source).read_text().splitlines(keepends=True)
    for name, wanted in (("first.csv", first), ("second.csv", ~first)):
        Path(name).write_text(header + "".join(np.array(rows)[wanted]))


def multitask(harness: Harness) -> None:
    school, restaurant = "--target score --task school", "--target rating --task consumer,aspect"
    cases = [
        ("school/", school, "rmse", 10.05),
        ("school/by_year_", f"{school},year --model multilinear", "rmse", 10.08),
        ("school/by_year_", f"{school},year --model envelope", "rmse", 10.08),
        ("lenk/", "--target rating --task person", "mse", 4.2),
        ("lenk/", "--target rating --task person --model ridge", "mse", np.inf),
        ("lenk/", "--target rating --task person --model pooled", "mse", np.inf),
        ("restaurant/", restaurant, "mse", 0.40),
        ("restaurant/zeroshot_", f"{restaurant} --model latent", "mse", 0.36),
        ("restaurant/", f"{restaurant} --model tucker", "mse", 0.39),
        ("restaurant/zeroshot_", f"{restaurant} --model tucker", "mse", 0.31),
        ("landmine/", "--target label --task field --loss logistic", "auc", 0.735),
    ]
    for stem, flags, measure, target in cases:
        fit, predict = (
            f"fit data/{stem}train.csv {flags} -o model",
            f"predict model data/{stem}test.csv -o out.csv",
        )
        report = harness.run(fit)
        score, name = harness.run(predict)["score"][measure], f"{stem} {report['params']['model']}"
        bounds = (target, np.inf) if measure == "auc" else (-np.inf, target)
        harness.check(
            f"{name}: {measure}",
            score,
            least=bounds[0],
            most=bounds[1],
            note=f"{report['seconds']:.1f} s",
        )
        if stem == "school/":
            harness.check(f"{name}: seconds", report["seconds"], most=10)
        if stem.startswith("school"):
            harness.run(f"{fit} --device gpu {harness.same_settings(report)}")
            harness.check(
                f"{name}: GPU against CPU",
                abs(harness.run(predict)["score"][measure] - score),
                most=0.01,
            )


def transfer(harness: Harness) -> None:
    for table, kept in (("test", "last.csv"), ("train", "new.csv")):
        split(
            f"data/lenk/{table}.csv",
            np.loadtxt(f"data/lenk/{table}.csv", delimiter=",", skiprows=1)[:, 0] <= 150,
        )
        Path("second.csv").rename(kept)
    harness.run("fit first.csv --task person --target rating -o old")
    harness.run("adapt old new.csv -o adapted")
    harness.run("fit data/lenk/train.csv --task person --target rating -o joint")
    adapted, joint = (
        harness.run(f"predict {model} last.csv -o out.csv")["score"]["mse"]
        for model in ("adapted", "joint")
    )
    harness.check(
        "adapt, lenk: MSE over the joint fit's",
        adapted / joint,
        most=1.05,
        note=f"{adapted:.3f} against {joint:.3f}",
    )


def kernel(harness: Harness) -> None:
    table = np.loadtxt("data/sarcos/sarcos.csv", delimiter=",", skiprows=1)
    held_out, errors = np.arange(len(table)) % 3 == 2, []
    split("data/sarcos/sarcos.csv", ~held_out)
    for flags in ("", "--kernel gaussian"):
        report = harness.run(
            f"fit first.csv --target {','.join(f'torque{at}' for at in range(1, 8))} "
            f"--model ridge {flags} -o model"
        )
        harness.run("predict model second.csv -o out.csv")
        predicted, truth = (
            np.loadtxt("out.csv", delimiter=",", skiprows=1)[:, -7:],
            table[held_out, -7:],
        )
        errors.append((((predicted - truth) ** 2).mean(0) / truth.var(0)).mean())
    harness.check(
        "sarcos: Gaussian over linear normalised MSE",
        errors[1] / errors[0],
        most=0.2,
        note=f"{errors[1]:.4f} against {errors[0]:.4f}, {report['seconds']:.0f} s",
    )


def compression(harness: Harness) -> None:
    for clip in ("cars", "hall"):
        harness.run(f"compress data/video/{clip}.npy --psnr 35 -o packed")
        harness.run("decompress packed -o out.npy")
        tensor = np.load(f"data/video/{clip}.npy")
        harness.check(f"compress, {clip}: PSNR", psnr(np.load("out.npy"), tensor), least=35)
        harness.check(
            f"compress, {clip}: ratio", tensor.nbytes / Path("packed").stat().st_size, least=22
        )


if __name__ == "__main__":
    sections = (
        exact_fits,
        moved_modes,
        robust,
        windows,
        timestamps,
        multitask,
        transfer,
        kernel,
        compression,
    )
    main(__doc__, {section.__name__: section for section in sections})
