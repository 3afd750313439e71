"""Estimators that a release pickled still give what they gave."""

import pickle
from pathlib import Path

import numpy as np
from sklearn.base import clone

SAMPLE = Path(__file__).parents[2] / "tests/fixtures/formats/v1-estimators.pickle"


def test_pickled_estimators_open_with_the_same_results():
    samples = pickle.loads(SAMPLE.read_bytes())
    assert len(samples) == 3
    for estimator, method, given, expected in samples:
        np.testing.assert_allclose(getattr(estimator, method)(given), expected, rtol=1e-4)
        assert clone(estimator).get_params() == estimator.get_params()
