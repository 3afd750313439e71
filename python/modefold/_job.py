"""Where and how a call runs: its settings, its progress and its warnings."""

import inspect
import json
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from . import _native

Progress = bool | Callable[[dict[str, Any]], object]

# `lambda` is reserved, and `transform` is a method.
_FLAGS = {"lam": "lambda", "value_transform": "transform"}


def devices() -> list[dict[str, Any]]:
    """Every GPU adapter, the best first. The CPU is always there, and is not listed.

    Each has ``device``, the text that selects it, with its ``name``, ``interface``, ``driver``,
    ``binding_limit`` in bytes, and whether it is a ``software`` imitation.
    """
    adapters = json.loads(_native.adapters())
    return [{"device": f"gpu:{place}", **adapter} for place, adapter in enumerate(adapters)]


def flags(settings: Mapping[str, object]) -> dict[str, Any]:
    """The settings that were given, as plain values under the library's names."""

    def plain(keyword: str, value: object) -> object:
        try:
            text = json.dumps(value, allow_nan=False, default=_as_list_or_scalar)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{keyword} cannot be {value!r}: {error}") from None
        return json.loads(text)

    return {
        _FLAGS.get(keyword, keyword.replace("_", "-")): plain(keyword, value)
        for keyword, value in settings.items()
        if value is not None
    }


def _as_list_or_scalar(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic | range):
        return np.asarray(value).tolist()
    raise TypeError("expected a number, a name or a list")


def job(
    device: str | None,
    threads: int | None,
    progress: Callable[[dict[str, Any]], object] | None = None,
    **control: object,
) -> _native.Job:
    """Makes a job. It reads the environment each time, so a worker process uses its own device."""
    device = device or os.environ.get("MODEFOLD_DEVICE") or None
    if threads is None and "RAYON_NUM_THREADS" not in os.environ:
        # joblib gives each of its workers a share of the cores in this way.
        share = os.environ.get("OMP_NUM_THREADS", "")
        threads = int(share) or None if share.isdecimal() else None
    return _native.Job(
        json.dumps(flags({"device": device, "threads": threads, **control})), progress
    )


def _show(step: dict[str, Any]) -> None:
    place = " candidate {candidates}" if step["stage"] == "validating" else ""
    line = ("{stage}" + place + ", iteration {iteration}, residual {residual:.1e}").format(**step)
    print(f"\r{line:<64}", end="", file=sys.stderr, flush=True)


def warn(messages: Iterable[str]) -> None:
    """Issues the library's warnings, from the line that called into this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(("modefold.", "sklearn.utils")):
        frame, level = frame.f_back, level + 1
    for message in messages:
        category = ConvergenceWarning if message.startswith("not converged") else UserWarning
        warnings.warn(_native.in_keywords(message), category, stacklevel=level)


@dataclass(eq=False, repr=False, kw_only=True)
class Solver(BaseEstimator):  # type: ignore[misc]
    """The settings that every estimator has."""

    params: Mapping[str, Any] | None = None
    tol: float | None = None
    max_iter: int | None = None
    seed: int | None = None
    device: str | None = None
    precision: str | None = None
    threads: int | None = None
    progress: Progress = False

    def _params(self, settings: Mapping[str, object]) -> dict[str, Any]:
        if not isinstance(self.params, Mapping | None):
            raise ValueError(f'params is {self.params!r}, but must be a report\'s "params"')
        return flags(self.params or {}) | flags(settings)

    @contextmanager
    def _job(self, folds: int | None = None) -> Iterator[_native.Job]:
        printing = bool(self.progress) and not callable(self.progress)
        callback = self.progress if callable(self.progress) else _show if printing else None
        try:
            yield job(
                self.device,
                self.threads,
                callback,
                precision=self.precision,
                tol=self.tol,
                max_iter=self.max_iter,
                folds=folds,
                seed=self.seed,
            )
        finally:
            if printing:
                print(file=sys.stderr)

    def _keep_report(self, report: str) -> None:
        self.report_: dict[str, Any] = json.loads(report)
        self.report_["warnings"] = list(map(_native.in_keywords, self.report_["warnings"]))
        # scikit-learn counts a direct solve as one iteration.
        self.n_iter_: int = max(1, self.report_["iterations"])
