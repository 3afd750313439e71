import json
import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import pytest

import modefold

Command = Callable[..., dict[str, Any]]


def lacking(cause: str) -> NoReturn:
    """Under CI a test that cannot run fails."""
    if "CI" in os.environ:
        pytest.fail(cause)
    pytest.skip(cause)


@pytest.fixture(scope="session")
def data() -> Path:
    folder = os.environ.get("MODEFOLD_DATA")
    if not folder:
        lacking("set MODEFOLD_DATA to the folder of real data sets")
    return Path(folder)


@pytest.fixture(scope="session")
def command() -> Command:
    """Runs the `modefold` command, and returns its report."""
    program = os.environ.get("MODEFOLD_COMMAND") or shutil.which("modefold")
    if not program:
        lacking("put modefold on PATH, or set MODEFOLD_COMMAND to its path")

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
        lacking("there is no adapter; lavapipe will do")
    return str(adapters[0]["device"])
