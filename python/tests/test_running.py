"""Threads, signals, progress and forks."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pytest

from modefold import TensorCompleter, complete, devices
from samples import EXACT, low_rank

# Thousands of iterations, unless it is stopped.
ENDLESS: dict[str, Any] = {**EXACT, "tol": 1e-30, "max_iter": 10_000}


def test_ctrl_c_from_another_thread_stops_the_solve() -> None:
    steps: list[dict[str, Any]] = []

    def press_ctrl_c() -> None:
        # This thread sees a step during the solve only if the GIL is free.
        while not steps:
            time.sleep(0.01)
        signal.raise_signal(signal.SIGINT)

    # A job started in the background inherits an ignored SIGINT.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=press_ctrl_c, daemon=True).start()
    try:
        # `append` runs no bytecode, so only the extension can notice the signal.
        with pytest.raises(KeyboardInterrupt):
            complete(low_rank((90, 90, 90))[1], progress=steps.append, **ENDLESS)
    finally:
        signal.signal(signal.SIGINT, before)
    # Left alone, a solve cannot stall in under 500 iterations.
    assert steps[-1]["iteration"] < 500


def test_error_in_the_progress_function_is_raised() -> None:
    def refuse(step: dict[str, Any]) -> None:
        raise LookupError(step["stage"])

    with pytest.raises(LookupError, match="fitting"):
        complete(low_rank((60, 60, 60))[1], progress=refuse, **ENDLESS)


def test_progress_is_shown_only_on_request(capfd: pytest.CaptureFixture[str]) -> None:
    _, holed = low_rank((9, 8, 7))
    complete(holed, **EXACT)
    assert capfd.readouterr() == ("", "")
    fitted = TensorCompleter(progress=True, **EXACT).fit(holed)
    assert f"fitting, iteration {fitted.n_iter_}," in capfd.readouterr().err


def test_threads_can_share_an_array() -> None:
    _, holed = low_rank((20, 20, 20))
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: complete(holed, **EXACT), range(6)))
    np.testing.assert_array_equal(results, [complete(holed, **EXACT)] * 6)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_child_can_solve_after_its_parent_has() -> None:
    _, holed = low_rank((20, 20, 20))
    settings = {**EXACT, "device": "cpu"}
    expected = complete(holed, **settings)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        found = pool.apply_async(complete, (holed,), settings).get(timeout=120)
    np.testing.assert_array_equal(found, expected)


def run_alone(script):
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


FORK_AFTER_GPU = """
import os, signal, numpy as np, modefold
holed = np.where(np.eye(6), np.nan, 1.0 + np.arange(6))
fit = lambda device: modefold.TensorCompleter(penalty="trace", lam=0, device=device).fit(holed)
fit("gpu")
if os.fork() == 0:
    signal.alarm(30)
    print(fit("auto").report_["warnings"], flush=True)
    try:
        fit("gpu")
    except RuntimeError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")
def test_forked_child_cannot_use_its_parents_gpu():
    if not devices() and "CI" not in os.environ:
        pytest.skip("there is no adapter")
    warned, refused = run_alone(FORK_AFTER_GPU).splitlines()
    assert "ran on the CPU" in warned
    assert "forked" in warned
    assert "forked" in refused


UNDER_A_LIMIT = """
import resource, numpy as np, modefold
holed = np.ones((300, 300, 300), np.float32)
holed[0, 0, 0] = np.nan
held = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (held + 600_000_000, -1))
try:
    modefold.complete(holed, penalty="trace", lam=0, threads=1)
except MemoryError as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_limit_on_memory_is_a_memory_error():
    assert "300 x 300 x 300" in run_alone(UNDER_A_LIMIT)


def test_threads_follow_the_share_that_joblib_gives(monkeypatch):
    monkeypatch.delenv("RAYON_NUM_THREADS", raising=False)
    for share in ("1", "3"):
        monkeypatch.setenv("OMP_NUM_THREADS", share)
        fitted = TensorCompleter(device="cpu", **EXACT).fit(low_rank((9, 8, 7))[1])
        assert f" {share} threads" in fitted.report_["device"]["name"]
