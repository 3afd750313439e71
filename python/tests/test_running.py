"""Threads, signals, progress and forks."""

import multiprocessing
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pytest

from modefold import TensorCompleter, complete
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
