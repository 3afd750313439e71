"""Multi-task classification into two classes."""

from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted
from typing_extensions import Self

from ._arrays import Floats
from ._columns import Column, Columns
from ._examples import Examples
from ._labels import spell, spell_all, unspell
from ._multitask import MultiTask, lone_column, mean_over_targets


def _two_classes(target: Column) -> NDArray[Any]:
    present = target.values[np.array(spell_all(target.values)) != ""]
    classes = np.unique(np.array(present.tolist()) if present.dtype.kind == "O" else present)
    if classes.dtype.kind == "f" and not np.isfinite(classes).all():
        raise ValueError(f"the target {target.name!r} has an infinite value")
    if len(classes) > 2:
        continuous = classes.dtype.kind == "f" and (classes % 1).any()
        raise ValueError(
            f"Only binary classification is supported, and the target {target.name!r} "
            + ("is continuous" if continuous else f"has {len(classes)} classes")
        )
    if len(classes) < 2:
        raise ValueError(f"the target {target.name!r} has {len(classes)} class(es), and needs two")
    return classes


def _places(target: Column, pair: NDArray[Any]) -> NDArray[np.intp]:
    """Each row's class as 0 or 1, and -1 for a blank."""
    places = {"": -1, spell(pair[0]): 0, spell(pair[1]): 1}
    if pair.dtype.kind in "biuf" and pair.tolist() == [0, 1]:
        places |= {"0": 0, "False": 0, "1": 1, "True": 1}
    try:
        return np.array([places[label] for label in spell_all(target.values)], np.intp)
    except KeyError as error:
        raise ValueError(f"{target.name!r} has {error}, and the classes are {pair}") from None


def _is_logistic(classifier: "MultiTaskClassifier") -> bool:
    fitted = hasattr(classifier, "report_")
    loss = classifier.report_["params"]["loss"] if fitted else classifier._given_loss()
    return bool(loss == "logistic")


@dataclass(eq=False, repr=False, kw_only=True)
class MultiTaskClassifier(ClassifierMixin, MultiTask):  # type: ignore[misc]
    """Learns many related two-class problems together.

    Its parameters and attributes are those of `MultiTaskRegressor`, and these.

    Parameters
    ----------
    loss : str
        logistic (the default) or hinge. Only logistic has `predict_proba`.

    Attributes
    ----------
    classes_
        The two labels, sorted. With several targets, a list of such pairs.
    """

    loss: str | None = None

    _losses = ("logistic", "hinge")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _given_loss(self) -> str:
        return self.loss or super()._given_loss()

    def _add_targets(self, examples: Examples, y: Columns) -> None:
        examples.classes = [(name, spell_all(y[name].values)) for name in y.names]

    def _keep_classes(self, pairs: list[NDArray[Any]]) -> None:
        self._pairs = pairs
        self.classes_: Any = pairs[0] if len(pairs) == 1 else pairs
        # The library puts D2 before D10, and scikit-learn's scorers need the sorted order.
        negatives = [negative for negative, _ in self._model.classes()]
        agree = [spell(pair[0]) == own for pair, own in zip(pairs, negatives, strict=True)]
        self._signs = np.where(agree, 1.0, -1.0)

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Fits one target or several, each of any two labels.

        A NaN or None in `y` drops the row for that target only. `sample_weight` weighs the rows
        within each task's mean loss.
        """
        columns = Columns.of_features(X)
        targets = Columns.of_targets(y, columns.names)
        pairs = [_two_classes(targets[name]) for name in targets.names]
        self._fit(columns, targets, sample_weight)
        self._keep_classes(pairs)
        return self

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """As `MultiTaskRegressor.load`. Labels that spell numbers or booleans come back as such."""
        loaded = super().load(path)
        loaded._keep_classes([np.sort(unspell(pair)) for pair in loaded._model.classes()])
        return loaded

    def _scores(self, X: Any) -> Floats:
        return super()._scores(X) * self._signs

    def _weights(self) -> tuple[Floats, Floats]:
        weights, intercepts = super()._weights()
        signs = self._signs
        if len(signs) > 1:
            of_target = dict(zip(self._model.targets(), signs, strict=True))
            signs = np.array([of_target[labels[-1]] for labels in self.tasks_])
        return weights * signs[:, np.newaxis], intercepts * signs

    def _predicted_places(self, X: Any) -> NDArray[np.intp]:
        """Targets by rows."""
        return (self._scores(X).T > 0).astype(np.intp)

    def decision_function(self, X: Any) -> Floats:
        """Scores that are above zero for the second class: a vector, or rows by targets."""
        scores: Floats = lone_column(self._scores(X))
        return scores

    def predict(self, X: Any) -> NDArray[Any]:
        """Labels: a vector, or rows by targets. An unseen task gets the shared part, and warns."""
        check_is_fitted(self)
        pairs = zip(self._pairs, self._predicted_places(X), strict=True)
        columns = [pair[places] for pair, places in pairs]
        alike = len({column.dtype.kind for column in columns}) == 1
        table = np.stack(columns, axis=1, dtype=None if alike else object)
        labels: NDArray[Any] = lone_column(table)
        return labels

    @available_if(_is_logistic)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats | list[Floats]:
        """Rows by the two classes. With several targets, a list of such arrays."""
        chances = [expit(np.stack([-scores, scores], axis=1)) for scores in self._scores(X).T]
        return chances[0] if len(chances) == 1 else chances

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """The mean over targets of the accuracy, on the rows where each is not blank."""
        targets = self._targets(y)
        pairs = zip(targets.names, self._pairs, strict=True)
        truths = [_places(targets[name], pair) for name, pair in pairs]
        known = [truth >= 0 for truth in truths]
        found = list(self._predicted_places(X))
        return mean_over_targets(accuracy_score, truths, found, known, sample_weight)
