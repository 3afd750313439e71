"""Multi-task classification."""

from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted
from typing_extensions import Self

from ._arrays import Floats
from ._columns import Column, ColumnKey, Columns
from ._examples import Examples, as_weights
from ._labels import spell, spell_all, unspell
from ._multitask import MultiTask, lone_column, mean_over_targets


def _classes(target: Column) -> NDArray[Any]:
    present = target.values[np.array(spell_all(target.values)) != ""]
    classes = np.unique(np.array(present.tolist()) if present.dtype.kind == "O" else present)
    if classes.dtype.kind == "f" and not np.isfinite(classes).all():
        raise ValueError(f"the target {target.name!r} has an infinite value")
    if len(classes) > 2 and classes.dtype.kind == "f" and (classes % 1).any():
        raise ValueError(f"Unknown label type: the target {target.name!r} is continuous")
    if len(classes) < 2:
        raise ValueError(f"the target {target.name!r} has {len(classes)} class(es), and needs two")
    return classes


def _places(target: Column, classes: NDArray[Any]) -> NDArray[np.intp]:
    """Each row's index among the classes, and -1 for a blank."""
    places = {"": -1} | {spell(label): place for place, label in enumerate(classes)}
    if classes.dtype.kind in "biuf" and classes.tolist() == [0, 1]:
        places |= {"0": 0, "False": 0, "1": 1, "True": 1}
    try:
        return np.array([places[label] for label in spell_all(target.values)], np.intp)
    except KeyError as error:
        raise ValueError(f"{target.name!r} has {error}, and the classes are {classes}") from None


def _has_probabilities(classifier: "MultiTaskClassifier") -> bool:
    fitted = hasattr(classifier, "report_")
    loss = classifier.report_["params"]["loss"] if fitted else classifier._given_loss()
    return bool(loss != "hinge")


def _lone_or_list(tables: list[Floats]) -> Floats | list[Floats]:
    return tables[0] if len(tables) == 1 else tables


@dataclass(eq=False, repr=False, kw_only=True)
class MultiTaskClassifier(ClassifierMixin, MultiTask):  # type: ignore[misc]
    """Learns many related classifications together.

    Its parameters and attributes are those of `MultiTaskRegressor`, and these.

    Parameters
    ----------
    loss : str
        logistic, hinge or multinomial. The default is logistic for two classes, and multinomial
        for more. hinge has no `predict_proba`.
    trials : column
        For logistic: `y` counts the successes out of these, and the classes are 0 and 1.

    Attributes
    ----------
    classes_
        The labels, sorted. With several targets, a list of such arrays.
    """

    trials: ColumnKey | None = None

    _losses = ("logistic", "hinge", "multinomial")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        model = self.model or self._params({}).get("model", "auto")
        is_two_class = self._given_loss() in ("logistic", "hinge") or self.lam is not None
        tags.classifier_tags.multi_class = (
            model in ("auto", "mixed", "network") and not is_two_class
        )
        return tags

    def _sizes(self, X: Columns) -> dict[str, str]:
        return X.find_one("trials", self.trials)

    def _add_targets(self, examples: Examples, y: Columns) -> None:
        if examples.trials:
            examples.targets = [(name, y[name].numbers()) for name in y.names]
        else:
            examples.classes = [(name, spell_all(y[name].values)) for name in y.names]

    def _keep_classes(self, classes: list[NDArray[Any]]) -> None:
        # Pickles hold these attribute names, so they must not change.
        self._pairs = classes
        self.classes_: Any = classes[0] if len(classes) == 1 else classes
        self._signs = np.array([-1.0 if order[0] else 1.0 for order in self._orders()])

    def _orders(self) -> list[list[int]]:
        """Each class's index in the library, which puts D2 before D10, unlike scikit-learn."""

        def order(classes: NDArray[Any], known: list[str]) -> list[int]:
            spelled = [spell(label) for label in classes]
            if set(spelled) != set(known):
                spelled, known = classes.tolist(), unspell(known).tolist()
            return [known.index(label) for label in spelled]

        return [order(*both) for both in zip(self._pairs, self._model.classes(), strict=True)]

    def _is_multinomial(self) -> bool:
        check_is_fitted(self)
        return bool(self.report_["params"]["loss"] == "multinomial")

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Fits one target or several, each of any labels.

        A NaN or None in `y` drops the row for that target only. Under mixed, `sample_weight`
        counts like rows. Under other models only its ratios matter.
        """
        columns = Columns.of_features(X)
        targets = Columns.of_targets(y, columns.names)
        classes = [
            _classes(targets[name]) if self.trials is None else np.arange(2)
            for name in targets.names
        ]
        most = max(map(len, classes))
        if most > 2 and not self.__sklearn_tags__().classifier_tags.multi_class:
            raise ValueError(
                f"Only binary classification is supported under these settings, and y has {most} "
                "classes; the multinomial loss takes more, under the model mixed, network or auto"
            )
        self._fit(columns, targets, sample_weight, "multinomial" if most > 2 else "logistic")
        self._keep_classes(classes)
        return self

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """As `MultiTaskRegressor.load`. Labels that spell numbers or booleans come back as such."""
        loaded = super().load(path)
        loaded._keep_classes([np.sort(unspell(labels)) for labels in loaded._model.classes()])
        return loaded

    def _weights(self) -> tuple[Floats, Floats]:
        weights, intercepts = super()._weights()
        if self._is_multinomial():
            return weights, intercepts
        signs = self._signs
        if len(signs) > 1:
            of_target = dict(zip(self._model.targets(), signs, strict=True))
            signs = np.array([of_target[labels[-1]] for labels in self.tasks_])
        return weights * signs[:, np.newaxis], intercepts * signs

    def _probabilities(self, X: Any) -> list[Floats]:
        tables = zip(self._predictions(X).probabilities(), self._orders(), strict=True)
        return [table[:, order] for table, order in tables]

    def _predicted_places(self, X: Any) -> NDArray[np.intp]:
        """The index of each predicted class, as targets by rows."""
        if self._is_multinomial():
            return np.array([table.argmax(axis=1) for table in self._probabilities(X)])
        return np.array((self._predictions(X).scores() * self._signs).T > 0, np.intp)

    def decision_function(self, X: Any) -> Floats | list[Floats]:
        """Scores that are above zero for the second class: a vector, or rows by targets.

        With more classes, the logarithms of `predict_proba`.
        """
        if self._is_multinomial():
            tiny = np.finfo(np.float64).tiny
            logs = [np.log(table.clip(tiny)) for table in self._probabilities(X)]
            return _lone_or_list([np.diff(log)[:, 0] if log.shape[1] == 2 else log for log in logs])
        scores: Floats = lone_column(self._predictions(X).scores() * self._signs)
        return scores

    def predict(self, X: Any) -> NDArray[Any]:
        """Labels: a vector, or rows by targets. An unseen task gets the shared part, and warns."""
        check_is_fitted(self)
        found = zip(self._pairs, self._predicted_places(X), strict=True)
        columns = [classes[places] for classes, places in found]
        alike = len({column.dtype.kind for column in columns}) == 1
        table = np.stack(columns, axis=1, dtype=None if alike else object)
        labels: NDArray[Any] = lone_column(table)
        return labels

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats | list[Floats]:
        """Rows by `classes_`. With several targets, a list of such arrays."""
        return _lone_or_list(self._probabilities(X))

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_interval(
        self, X: Any, level: float = 0.9
    ) -> tuple[Floats | list[Floats], Floats | list[Floats]]:
        """Under mixed or network: bounds on `predict_proba`, which hold with this chance."""
        lower, upper = self._predictions(X).interval(level)
        orders = self._orders()
        if not self._is_multinomial():
            lower, upper = (
                np.stack([1 - opposite, bound], axis=2).reshape(len(bound), 2 * len(orders))
                for bound, opposite in ((lower, upper), (upper, lower))
            )
        starts = np.cumsum([0, *map(len, orders)])
        columns = [start + np.array(order) for start, order in zip(starts, orders, strict=False)]
        return (
            _lone_or_list([lower[:, order] for order in columns]),
            _lone_or_list([upper[:, order] for order in columns]),
        )

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """The mean over targets of the accuracy, on the rows where each is not blank.

        With `trials`, each of those counts.
        """
        targets = self._targets(y)
        if counted := self._examples(X).trials:
            trials, weights = counted[1], as_weights(sample_weight)
            weights = np.ones(len(trials)) if weights is None else weights
            successes = np.array([targets[name].numbers() for name in targets.names])
            right = np.where(self._predicted_places(X), successes, trials - successes)
            totals = np.nansum(weights * trials * ~np.isnan(successes), axis=1)
            return float(np.mean(np.nansum(weights * right, axis=1) / totals))
        pairs = zip(targets.names, self._pairs, strict=True)
        truths = [_places(targets[name], pair) for name, pair in pairs]
        known = [truth >= 0 for truth in truths]
        found = list(self._predicted_places(X))
        return mean_over_targets(accuracy_score, truths, found, known, sample_weight)
