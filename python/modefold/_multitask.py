"""What the multi-task regressor and classifier share."""

import copy
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_consistent_length, check_is_fitted
from typing_extensions import Self

from . import _native
from ._arrays import Floats
from ._columns import ColumnKey, Columns
from ._examples import Examples, as_edges, as_weights
from ._frames import Kinds, kinds_by_column
from ._job import Solver, job, warn
from ._labels import spell_all

_SETTINGS = (
    *("model", "lam", "beta", "gamma", "alpha", "rho", "ranks", "atoms"),
    *("kernel", "bandwidth", "degree", "flat", "raw"),
    *("weighting", "combined", "overdispersed", "nu", "diagonal", "clusters"),
    *("likelihood", "width", "members"),
)
_KINDS = ("real", "category", "identifier")


@dataclass(eq=False, repr=False, kw_only=True)
class MultiTask(Solver, ABC):
    task: ColumnKey | Sequence[ColumnKey] | None = None
    features: ColumnKey | Sequence[ColumnKey] | None = None
    categorical: ColumnKey | Sequence[ColumnKey] | None = None
    kind: Kinds = None
    group: ColumnKey | None = None
    graph: Any = None
    folds: int | str | None = None
    model: str | None = None
    lam: float | None = None
    beta: float | None = None
    gamma: float | None = None
    alpha: float | None = None
    rho: float | None = None
    ranks: Sequence[int] | None = None
    atoms: int | None = None
    kernel: str | None = None
    bandwidth: float | None = None
    degree: int | None = None
    flat: bool | None = None
    raw: bool | None = None
    loss: str | None = None
    weighting: str | None = None
    varying: ColumnKey | Sequence[ColumnKey] | None = None
    combined: bool | None = None
    overdispersed: bool | None = None
    likelihood: str | None = None
    nu: float | None = None
    diagonal: bool | None = None
    clusters: int | None = None
    width: int | None = None
    members: int | None = None
    effort: str | None = None

    # The losses that the estimator can fit, with the default first.
    _losses: ClassVar[tuple[str, ...]]

    @abstractmethod
    def _add_targets(self, examples: Examples, y: Columns) -> None: ...

    def _given_loss(self) -> str | None:
        return self.loss or self._params({}).get("loss")

    def _sizes(self, X: Columns) -> dict[str, str]:
        """The column of exposures or of trials, if there is one, by the name of its setting."""
        return {}

    def _varying(self, X: Columns) -> list[str] | None:
        if isinstance(self.varying, str) and self.varying == "none" and "none" not in X.names:
            return []
        return None if self.varying is None else X.terms("varying", self.varying)

    def _check_loss(self, loss: str) -> str:
        if loss not in self._losses:
            allowed = " or ".join(self._losses)
            raise ValueError(f"loss is {loss}, but must be {allowed} for a {type(self).__name__}")
        return loss

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = True
        return tags

    def _fit(self, X: Columns, y: Columns, sample_weight: ArrayLike | None, usual: str) -> None:
        """`usual` is the loss, unless one was given."""
        settings = {name: getattr(self, name) for name in _SETTINGS}
        loss = self._check_loss(self._given_loss() or usual)
        params = self._params(settings | {"loss": loss, "varying": self._varying(X)})
        examples = self._training_examples(X)
        examples.weights = as_weights(sample_weight)
        self._add_targets(examples, y)
        examples.real = self._of_kind(X, "real", y.names)
        with self._job(None if isinstance(self.folds, str) else self.folds) as fitting:
            self._keep_model(_native.Model.fit(fitting, examples, json.dumps(params), self.effort))
        self._column_order: list[str] | None = X.names
        self.n_features_in_ = len(X.names)
        if X.named:
            self.feature_names_in_ = np.array(X.names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        warn(self.report_["warnings"])

    def _of_kind(self, X: Columns, wanted: str, targets: Sequence[str] = ()) -> list[str]:
        """The columns of `X`, and the `targets`, that `kind` gives this kind."""
        if self.kind == wanted:
            return [*X.names, *targets]
        kinds = kinds_by_column(self.kind)
        if unknown := [kind for kind in kinds.values() if kind not in _KINDS]:
            raise ValueError(f"kind is {unknown[0]!r}, but must be one of {', '.join(_KINDS)}")
        keys = [key for key, kind in kinds.items() if kind == wanted]
        named = [key for key in keys if key in targets]
        return named + X.find("kind", [key for key in keys if key not in named])

    def _training_examples(self, X: Columns) -> Examples:
        tasks, group = X.find("task", self.task), X.find_one("group", self.group)
        folds = X.find("folds", self.folds) if isinstance(self.folds, str) else []
        categorical = X.find("categorical", self.categorical) + self._of_kind(X, "category")
        sizes = self._sizes(X)
        taken = {*tasks, *group.values(), *folds, *sizes.values(), *self._of_kind(X, "identifier")}
        features, terms = [name for name in X.names if name not in taken], None
        if self.features is not None:
            terms = X.terms("features", self.features)
            used = {name for term in terms for name in _native.term_columns(term, features)}
            features = [name for name in features if name in used]
        numeric = [name for name in features if name not in categorical and X.is_numeric(name)]
        categories, dates, numbers = [], [], set(numeric)
        for name in (name for name in features if name not in numbers):
            if name in categorical:
                categories.append(name)
            elif X[name].has_dates():
                dates.append(name)
            elif terms is None and _native.is_identifier(spell_all(X[name].values)):
                message = f"the column {name!r} looks like an identifier, so it is left out"
                warn([f"{message}; categorical= keeps it"])
            else:
                categories.append(name)
        examples = Examples.of(X, numeric, categories, dates, tasks)
        examples.terms = terms
        for name in group.values():
            examples.group = (name, X[name].labels())
        for setting, name in sizes.items():
            setattr(examples, setting, (name, X[name].numbers()))
        if folds:
            examples.folds = np.unique(X[folds[0]].labels(), return_inverse=True)[1].tolist()
        if self.graph is not None:
            examples.edges = as_edges(self.graph)
        return examples

    def _keep_model(self, model: _native.Model) -> None:
        self._model = model
        self._keep_report(model.report())

    def _fitted(self) -> _native.Model:
        check_is_fitted(self)
        return self._model

    def _examples(self, X: Any) -> Examples:
        """Columns are matched by name where both sides have names, and otherwise by position."""
        model, columns = self._fitted(), Columns.of_features(X)
        order = self._column_order
        if order is not None and not (columns.named and hasattr(self, "feature_names_in_")):
            if len(columns.names) != len(order):
                raise ValueError(
                    f"X has {len(columns.names)} features, but {type(self).__name__} is "
                    f"expecting {len(order)} features as input"
                )
            columns = columns.renamed(order)
        examples = Examples.of(
            columns,
            model.numeric_columns(),
            model.category_columns(),
            model.date_columns(),
            model.task_columns(),
        )
        if (exposure := model.exposure_column()) is not None:
            examples.exposure = (exposure, columns[exposure].numbers())
        if (trials := model.trials_column()) is not None and trials in columns.names:
            examples.trials = (trials, columns[trials].numbers())
        return examples

    def _targets(self, y: Any) -> Columns:
        """The targets in the model's order: by name if `y` has them all, or else by position."""
        names, given = self._fitted().targets(), Columns.of_targets(y)
        if not set(names) <= set(given.names) and given.named:
            given = Columns.of_targets(y, self._column_order or ())
        if set(names) <= set(given.names):
            return Columns([given[name] for name in names], given.rows, named=True)
        if len(given.names) != len(names) or set(names) & set(given.names):
            raise ValueError(f"y has the targets {given.names}, and the model has {names}")
        return given.renamed(names)

    def _predictions(self, X: Any) -> _native.Predictions:
        # A pickled model may be on a machine without the GPU that was named.
        device = "cpu" if self.device == "cpu" else "auto"
        predictions = self._fitted().predict(job(device, self.threads), self._examples(X))
        warn(predictions.warnings())
        return predictions

    def adapt(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """A copy with the new tasks in `X`, each fitted to its few rows under what was learned.

        The old data is not needed, and the predictions of the tasks that `fit` saw do not change.
        The copy keeps these rows, so that a later call can add to them.
        """
        examples = self._examples(X)
        examples.weights = as_weights(sample_weight)
        self._add_targets(examples, self._targets(y))
        grown = copy.copy(self)
        with self._job() as adapting:
            grown._keep_model(self._model.adapt(adapting, examples))
        warn(grown.report_["warnings"])
        return grown

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the file that ``modefold fit`` would, whole or not at all."""
        self._fitted().save(path)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """A fitted estimator, from a file of `save`, ``modefold fit`` or ``modefold adapt``.

        A file has the columns' names but not their order, so `X` must have the same names.
        """
        model = _native.Model(Path(path).read_bytes())
        params = json.loads(model.report())["params"]
        loaded = cls(task=model.task_columns(), categorical=model.category_columns(), params=params)
        loaded._check_loss(params["loss"])
        loaded._keep_model(model)
        loaded._column_order = None
        return loaded

    def _weights(self) -> tuple[Floats, Floats]:
        return self._fitted().weights()

    @property
    def tasks_(self) -> list[tuple[str, ...]]:
        """Each task's labels, and then its target's name if there are several."""
        return [tuple(labels) for labels in self._fitted().task_labels()]

    @property
    def features_(self) -> list[str]:
        """The numeric columns, and then an indicator ``column=label`` for each category."""
        return self._fitted().features()

    @property
    def coef_(self) -> Floats:
        """The weights in the data's units, as `tasks_` by `features_`.

        Of a blend, they are the linear part's.
        """
        weights, _ = self._weights()
        if weights.shape[1] != len(self.features_):
            raise AttributeError("a network, or a model with a non-linear kernel, has no coef_")
        return weights

    @property
    def feature_importances_(self) -> Floats:
        """For each column of `X`: its importance in `effects_`, or else its absolute weights
        summed over tasks, of which a category or a date takes its largest.

        Give a selector ``importance_getter="feature_importances_"``, or it will read `coef_`. A
        column that is not a feature, such as a task column, takes the largest of all, so that a
        selector keeps it.
        """
        model = self._fitted()
        if self._column_order is None:
            raise AttributeError("a loaded model does not know the order of its columns")
        by_column = {it["feature"]: it["importance"] for it in json.loads(model.effects())}
        if not by_column:
            sums = dict(zip(self.features_, np.abs(self.coef_).sum(axis=0), strict=True))
            by_column = {name: sums.get(name, 0) for name in model.numeric_columns()}
            for name in [*model.category_columns(), *model.date_columns()]:
                parts = (
                    it for key, it in sums.items() if key.startswith((f"{name}=", f"{name} ("))
                )
                by_column[name] = max([sums.get(name, 0), *parts])
        largest = max(by_column.values(), default=0)
        return np.array([by_column.get(name, largest) for name in self._column_order])

    @property
    def effects_(self) -> list[dict[str, Any]]:
        """With a network: each ``feature``, its ``importance``, and perhaps its ``curve``."""
        return list(self._estimate("effects_", json.loads(self._fitted().effects())))

    @property
    def intercept_(self) -> Floats:
        """The constant term of each of `tasks_`."""
        return self._weights()[1]

    def _estimate(self, name: str, found: Any) -> Any:
        if not found:
            model = self.report_["params"]["model"]
            raise AttributeError(f"this {model} model has no {name}")
        return found

    @property
    def shared_(self) -> list[dict[str, Any]]:
        """Under mixed and clustered: each shared ``feature``, with its ``weight``, ``error``, and
        the ``lower`` and ``upper`` ends of a 95% interval.
        """
        return list(self._estimate("shared_", json.loads(self._fitted().shared())))

    @property
    def variances_(self) -> list[dict[str, Any]]:
        """Under mixed and clustered: the ``covariance`` and the ``correlation`` of the
        ``features`` for each ``task``.
        """
        self._estimate("variances_", self._fitted().shared() != "[]")
        return list(json.loads(self._fitted().variances()))

    @property
    def noise_(self) -> float | list[float]:
        """Under mixed and clustered: the deviation of the noise, or a list for several targets."""
        noises: list[float] = self._estimate("noise_", self._fitted().noises())
        return noises[0] if len(noises) == 1 else noises

    @property
    def memberships_(self) -> Floats:
        """Under clustered: the chance that each of `tasks_` belongs to each cluster."""
        return np.array(self._estimate("clusters", self._fitted().memberships()))

    @property
    def clusters_(self) -> NDArray[np.intp]:
        """Under clustered: the likeliest cluster of each of `tasks_`. The largest is 0."""
        return np.asarray(self.memberships_.argmax(axis=1))


def lone_column(table: Any) -> Any:
    """One target's results are a vector."""
    return table[:, 0] if table.shape[1] == 1 else table


def mean_over_targets(
    metric: Callable[..., float],
    truths: list[NDArray[Any]],
    predictions: list[NDArray[Any]],
    known: list[NDArray[np.bool_]],
    sample_weight: ArrayLike | None,
) -> float:
    """Each target is scored on its `known` rows."""
    weights = as_weights(sample_weight)
    check_consistent_length(truths[0], predictions[0], weights)
    scores = [
        metric(truth[rows], found[rows], sample_weight=None if weights is None else weights[rows])
        for truth, found, rows in zip(truths, predictions, known, strict=True)
        if rows.any()
    ]
    if not scores:
        raise ValueError("every target is blank, so there is nothing to score")
    return float(np.mean(scores))
