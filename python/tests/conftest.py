import json
import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

import modefold

Command = Callable[..., dict[str, Any]]


@pytest.fixture(scope="session")
def data() -> Path:
    folder = os.environ.get("MODEFOLD_DATA")
    if not folder:
        pytest.skip("set MODEFOLD_DATA to the folder of real data sets")
    return Path(folder)


@pytest.fixture(scope="session")
def command() -> Command:
    """Runs the `modefold` command, and returns its report."""
    program = os.environ.get("MODEFOLD_COMMAND") or shutil.which("modefold")
    if not program:
        pytest.skip("put modefold on PATH, or set MODEFOLD_COMMAND to its path")

    def run(*arguments: object) -> dict[str, Any]:
        words = [program, *map(str, arguments), "--json"]
        finished = subprocess.run(words, capture_output=True, text=True, check=False)
        assert finished.returncode == 0, finished.stderr
        return dict(json.loads(finished.stdout))

    return run


@pytest.fixture(scope="session")
def gpu() -> str:
    """The text that selects the best adapter."""
    adapters = modefold.devices()
    if not adapters:
        pytest.skip("there is no adapter; lavapipe will do")
    return str(adapters[0]["device"])
