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
def program() -> str:
    """The path of the `modefold` command."""
    program = os.environ.get("MODEFOLD_COMMAND") or shutil.which("modefold")
    if not program:
        lacking("put modefold on PATH, or set MODEFOLD_COMMAND to its path")
    return program


@pytest.fixture
def refusal(program):
    """Runs the command, which must fail cleanly, and returns its message."""

    def run(*arguments, **options):
        words = [program, *map(str, arguments)]
        finished = subprocess.run(words, capture_output=True, text=True, check=False, **options)
        assert finished.returncode in (1, 2), finished.stderr
        assert "panicked" not in finished.stderr, finished.stderr
        return finished.stderr

    return run


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Works in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def command(program) -> Command:
    """Runs the `modefold` command, and returns its report."""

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
