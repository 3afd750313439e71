"""Python's values as labels. The library spells them, and says which are the same."""

import datetime
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native

_BOOLEANS = {"False": False, "True": True}


def spell(label: object) -> str:
    """12.0 is ``12``, midnight is the date alone, and a missing label is empty."""
    if isinstance(label, np.datetime64 | np.timedelta64):
        label = label.astype(f"{label.dtype.kind}8[us]").item()
    if label is None:
        return ""
    if isinstance(label, float | np.floating):
        # Going through its shortest decimal form keeps a float32 0.1 as 0.1.
        return _native.spell_number(float(np.format_float_positional(label)))
    if isinstance(label, datetime.datetime):
        return _native.spell_moment(str(label))
    return (
        label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)
    ).strip()


def spell_all(labels: NDArray[Any]) -> list[str]:
    if labels.dtype.kind == "O":
        return [spell(label) for label in labels]
    distinct, places = np.unique(labels, return_inverse=True)
    spelled: list[str] = np.array([spell(label) for label in distinct], object)[places].tolist()
    return spelled


def unspell(labels: Sequence[str]) -> NDArray[Any]:
    """Parses labels as booleans or numbers if that round-trips, and otherwise keeps the text."""
    for parse in (_BOOLEANS.__getitem__, int, float):
        try:
            values = np.array([parse(label) for label in labels])
        except (KeyError, ValueError):
            continue
        if spell_all(values) == list(labels):
            return values
    return np.array(labels)
