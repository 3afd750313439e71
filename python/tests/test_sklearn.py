"""scikit-learn's own checks of the estimators."""

from collections.abc import Callable
from typing import Any

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from modefold import Imputer, MultiTaskClassifier, MultiTaskRegressor, TensorCompleter

WEIGHTS = {
    f"check_sample_weight_equivalence_on_{form}_data": (
        "a weight scales a row's loss, while a repeated row also changes the features' scaling "
        "and the validation folds"
    )
    for form in ("dense", "sparse")
}
EXPECTED_FAILURES = {
    TensorCompleter: {},
    Imputer: {},
    MultiTaskRegressor: WEIGHTS,
    MultiTaskClassifier: WEIGHTS
    | {
        "check_classifier_multioutput": (
            "each target has its own labels, so classes_ is a list of pairs, as a forest's is, "
            "and the check indexes it as one array"
        ),
    },
}


# Some checks feed in degenerate data, on which it is right to warn.
@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(  # type: ignore[untyped-decorator]
    [estimator() for estimator in EXPECTED_FAILURES],
    expected_failed_checks=lambda estimator: EXPECTED_FAILURES[type(estimator)],
)
def test_estimator(estimator: Any, check: Callable[[Any], None]) -> None:
    check(estimator)
