"""Races modefold against its peers at equal accuracy, and rescores every output itself."""

import json
import subprocess
import sys
import time
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

import tuned_admm
from harness import (
    EXACT_TRACE,
    Array,
    Harness,
    main,
    names,
    psnr,
    save_gappy,
    save_table,
    synthetic,
    timed,
)

GAP = 1e-4
RACES = 3
REST = 0.3  # seconds for a peer's threads to stop spinning


def cars() -> tuple[Array, Array]:
    return np.load("data/video/cars.npy"), np.load("data/video/keep10.npy")


def gap(estimate: Array, tensor: Array, mask: Array, optimum: float) -> float:
    """How far an exact fit's objective is above the optimum, relatively."""
    centred = np.where(mask, tensor, estimate).astype(np.float64) - tensor[mask].mean(
        dtype=np.float64
    )
    return tuned_admm.objective(centred) / optimum - 1


def race_trace(harness: Harness, name: str, aim: float, tensor: Array, mask: Array) -> None:
    save_gappy("in.npy", tensor, mask)
    data, scale = tuned_admm.standardise(tensor, mask)
    optimum, numpy = tuned_admm.tune(np, data, mask, GAP)
    ours = harness.run(line := f"complete in.npy -o out.npy {EXACT_TRACE} --device cpu")
    harness.check(
        f"trace, {name}: gap",
        gap(np.load("out.npy"), tensor, mask, optimum * scale),
        most=GAP,
        note=f"{ours['iterations']} iterations against {numpy['iterations']}",
    )
    inputs = [data, mask]
    peers: list[tuple[str, ModuleType, list[Any], float]] = [("NumPy", np, inputs, aim)]
    if find_spec("torch"):
        # The step and the count that NumPy found hold for the same arithmetic in PyTorch.
        torch = import_module("torch")
        peers.append(("PyTorch", torch, [torch.from_numpy(array) for array in inputs], 1))

    def peer_seconds(xp: ModuleType, arrays: list[Any]) -> float:
        iterates = tuned_admm.iterates(xp, arrays[0], arrays[1], numpy["step"])
        return timed(lambda: tuned_admm.take(iterates, numpy["iterations"]))[0]

    def modefold_seconds() -> float:
        time.sleep(REST)
        return float(harness.run(line)["seconds"])

    # All take turns, so that a change in the machine's load falls on each.
    turns = [
        [modefold_seconds(), *(peer_seconds(*peer[1:3]) for peer in peers)] for _ in range(RACES)
    ]
    ours, *others = np.median(turns, axis=0)
    for (peer, _, _, least), seconds in zip(peers, others, strict=True):
        harness.check(
            f"trace, {name}: times as fast as {peer}",
            seconds / ours,
            least=least,
            note=f"{ours:.3f} s against {seconds:.3f} s",
        )


def race_robust_pca(harness: Harness) -> None:
    """With its sparse term priced out, `robust_pca` minimises the same objective."""
    tensor, mask = cars()
    data, scale = tuned_admm.standardise(tensor, mask)
    robust_pca = import_module("tensorly.decomposition").robust_pca
    seconds, (low_rank, _) = timed(
        lambda: robust_pca(
            data, mask=mask.astype(np.float32), reg_E=1e6, mu_init=1e-3, n_iter_max=60, verbose=0
        )
    )
    ours = harness.median(
        "complete data/video/cars.npy --mask data/video/keep10.npy "
        f"-o out.npy {EXACT_TRACE} --device cpu"
    )
    behind = gap(low_rank * scale + tensor[mask].mean(), tensor, mask, ours["objective"])
    harness.check(
        "trace, cars: times as fast as TensorLy's robust_pca",
        seconds / ours["seconds"],
        least=1,
        note=f"{seconds:.1f} s, ending {behind:.1e} above ours",
    )


def race_gradient(harness: Harness) -> None:
    target, (tensor, mask) = 30.1, cars()
    script = [sys.executable, str(Path(tuned_admm.__file__).with_name("tuned_gradient.py"))]
    peer = json.loads(
        subprocess.check_output(
            [*script, "data/video/cars.npy", "data/video/keep10.npy", "--psnr", str(target)]
        )
    )
    # The peer slices frames; `auto` chooses the other pair.
    for slices in ("1,2", "0,2"):
        line = (
            "complete data/video/cars.npy --mask data/video/keep10.npy -o out.npy "
            f"--penalty gradient --lambda 0 --slice-modes {slices} --ordered-modes "
            "0,1,2 --device cpu"
        )
        # As for the peer, the count of iterations is found first, untimed.
        short, enough = 16, 64
        while enough - short > 1:
            middle = (short + enough) // 2
            harness.run(f"{line} --max-iter {middle}")
            short, enough = (
                (short, middle)
                if psnr(np.load("out.npy")[~mask], tensor[~mask]) >= target
                else (middle, enough)
            )
        ours = harness.median(f"{line} --max-iter {enough}", 3)
        harness.check(
            f"gradient, cars, slices {slices}: PSNR",
            psnr(np.load("out.npy")[~mask], tensor[~mask]),
            least=target,
            note=f"{ours['seconds']:.2f} s, {enough} iterations",
        )
        harness.check(
            f"gradient, cars, slices {slices}: times as fast as NumPy",
            peer["seconds"] / ours["seconds"],
            least=3,
            note=str(peer),
        )


def weights(harness: Harness, model: str) -> Array:
    """A row for each task."""
    return np.array([task["weights"] for task in harness.run(f"show {model}")["tasks"]])


def race_l21(harness: Harness) -> None:
    random, rows, features, targets = np.random.default_rng(0), 2000, 500, 50
    x = random.standard_normal((rows, features))
    y = x[:, :25] @ random.standard_normal((25, targets)) + 3 * random.standard_normal(
        (rows, targets)
    )
    save_table("in.csv", names("x", features) + names("y", targets), [x, y])
    alphas = np.linalg.norm(x.T @ y, axis=1).max() / rows * np.logspace(0, -3, 20)

    def peer_path() -> list[Array]:
        lasso = import_module("sklearn.linear_model").MultiTaskLasso(
            fit_intercept=False, warm_start=True
        )
        return [lasso.set_params(alpha=alpha).fit(x, y).coef_.copy() for alpha in alphas]

    def objective(found: Array, alpha: float) -> float:
        return float(
            ((y - x @ found.T) ** 2).sum() / (2 * rows)
            + alpha * np.linalg.norm(found, axis=0).sum()
        )

    seconds, peer = timed(peer_path, 3)
    path = ",".join(str(2 * alpha / targets) for alpha in alphas)
    line = (
        f"fit in.csv --target {','.join(names('y', targets))} --model "
        f"l21 --raw --path {path} -o model --device cpu"
    )
    ours = float(np.median([harness.run(line)["path"][-1]["seconds"] for _ in range(3)]))
    excess = max(
        objective(weights(harness, f"model.{at + 1}"), alpha) / objective(peer[at], alpha) - 1
        for at, alpha in enumerate(alphas)
    )
    harness.check(
        "l21 path: objective above MultiTaskLasso's", excess, most=1e-6, note=f"{ours:.3f} s"
    )
    harness.check(
        "l21 path: times as fast as MultiTaskLasso",
        seconds / ours,
        least=1,
        note=f"{seconds:.3f} s",
    )


def race_cvxpy(harness: Harness) -> None:
    cvxpy, strength = import_module("cvxpy"), 0.03
    table = np.loadtxt("data/lenk/train.csv", delimiter=",", skiprows=1)
    task, x, y = table[:, 0].astype(int) - 1, table[:, 1:-1], table[:, -1]
    unknown = cvxpy.Variable((task.max() + 1, x.shape[1]))
    loss = cvxpy.sum_squares(y - cvxpy.sum(cvxpy.multiply(x, unknown[task]), axis=1)) / len(y)
    problem = cvxpy.Problem(cvxpy.Minimize(loss + strength * cvxpy.normNuc(unknown)))
    problem.solve(solver="SCS")

    def objective(found: Array) -> float:
        return float(
            np.mean((y - (x * found[task]).sum(1)) ** 2) + strength * np.linalg.norm(found, "nuc")
        )

    ours = harness.median(
        "fit data/lenk/train.csv --task person --target rating --model "
        f"trace --lambda {strength} --raw -o model --device cpu"
    )
    seconds = problem.solver_stats.solve_time
    harness.check(
        "trace, lenk: objective above SCS's",
        objective(weights(harness, "model")) / objective(unknown.value) - 1,
        most=1e-6,
        note=f"{ours['seconds']:.4f} s",
    )
    harness.check(
        "trace, lenk: times as fast as SCS",
        seconds / ours["seconds"],
        least=50,
        note=f"{seconds:.2f} s",
    )


def race_tucker(harness: Harness) -> None:
    tensorly, modefold, ranks = (
        import_module("tensorly"),
        import_module("modefold"),
        [16, 40, 40, 3],
    )
    tensor = cars()[0].astype(np.float32)
    seconds, peer = timed(lambda: import_module("tensorly.decomposition").tucker(tensor, ranks), 3)
    ours, (core, factors) = timed(lambda: modefold.ops.tucker(tensor, ranks=ranks, device="cpu"), 5)
    errors = [
        np.linalg.norm(tensorly.tucker_to_tensor(model) - tensor.astype(np.float64))
        for model in ((core, factors), peer)
    ]
    harness.check(
        "Tucker, cars: error over TensorLy's",
        float(errors[0] / errors[1]),
        most=1,
        note=f"{ours:.3f} s",
    )
    harness.check(
        "Tucker, cars: times as fast as TensorLy", seconds / ours, least=5, note=f"{seconds:.3f} s"
    )


if __name__ == "__main__":
    main(
        __doc__,
        {
            "cars": lambda harness: race_trace(harness, "cars", 5, *cars()),
            "synthetic": lambda harness: race_trace(
                harness, "200^3", 3, *synthetic((200, 200, 200))
            ),
            "robust-pca": race_robust_pca,
            "gradient": race_gradient,
            "l21": race_l21,
            "cvxpy": race_cvxpy,
            "tucker": race_tucker,
        },
    )
