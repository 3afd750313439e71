"""A table of examples, with its columns sorted by the part that they play."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import as_numbers, is_frame
from ._columns import Columns
from ._labels import spell, spell_all

# A column's name, and each row's label.
Labels = tuple[str, list[str]]


@dataclass
class Examples:
    """What the extension builds the library's table from."""

    # A matrix, or its width and the starts, columns and values of its compressed rows.
    features: Any
    feature_names: list[str]
    categories: list[Labels]
    dates: list[Labels]
    tasks: list[Labels]
    targets: list[tuple[str, NDArray[np.float64]]] = field(default_factory=list)
    classes: list[Labels] = field(default_factory=list)
    weights: NDArray[np.float64] | None = None
    exposure: tuple[str, NDArray[np.float64]] | None = None
    trials: tuple[str, NDArray[np.float64]] | None = None
    terms: list[str] | None = None
    folds: list[int] | None = None
    group: Labels | None = None
    edges: list[tuple[str, str, float]] = field(default_factory=list)
    real: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        X: Columns,
        numeric: Sequence[str],
        categories: Sequence[str],
        dates: Sequence[str],
        tasks: Sequence[str],
    ) -> "Examples":
        return cls(
            X.matrix(numeric),
            list(numeric),
            [(name, spell_all(X[name].values)) for name in categories],
            [(name, spell_all(X[name].values)) for name in dates],
            [(name, X[name].labels()) for name in tasks],
        )


def as_weights(sample_weight: Any) -> NDArray[np.float64] | None:
    if sample_weight is None:
        return None
    weights = np.require(as_numbers(sample_weight), np.float64, "A")
    if weights.ndim != 1:
        raise ValueError(f"sample_weight needs one number a row, and its shape is {weights.shape}")
    if not weights.any():
        raise ValueError("every sample weight is zero")
    return weights


def as_edges(graph: Any) -> list[tuple[str, str, float]]:
    """From rows of source, target and perhaps weight."""
    if is_frame(graph):
        ends = ["source", "target"]
        if set(ends) <= set(graph.columns):
            others = [name for name in graph.columns if name not in ends]
            graph = graph[ends + (["weight"] if "weight" in others else others)]
        graph = graph.iloc[:, :3].itertuples(index=False)
    if not isinstance(graph, Iterable):
        raise ValueError(f"graph is {graph!r}, but must be a list of edges")
    return [_as_edge(edge) for edge in graph]


def _as_edge(edge: Any) -> tuple[str, str, float]:
    if not (isinstance(edge, tuple | list | np.ndarray) and len(edge) in (2, 3)):
        raise ValueError(f"an edge is a source, a target and perhaps a weight, not {edge!r}")
    source, target = (
        "/".join(map(spell, end)) if isinstance(end, tuple | list) else spell(end)
        for end in edge[:2]
    )
    return source, target, 1.0 if len(edge) == 2 or edge[2] is None else float(edge[2])
