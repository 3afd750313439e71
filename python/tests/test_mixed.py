"""Mixed and clustered models, counts and classes, through the estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest

from modefold import MultiTaskClassifier, MultiTaskRegressor


@pytest.fixture
def study():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"site": np.arange(1200) % 40, "dose": random.normal(size=1200)})
    signal = random.normal(size=40)[X.site] / 2 + np.where(X.site % 2, 1, -1) * X.dose
    return random, X, signal


def test_estimates_and_intervals(study):
    random, X, signal = study
    y = signal + 0.5 * random.normal(size=len(X))
    model = MultiTaskRegressor(task="site", model="mixed", varying="dose").fit(X[:800], y[:800])
    model = pickle.loads(pickle.dumps(model))
    assert [effect["feature"] for effect in model.shared_] == ["intercept", "dose"]
    assert model.variances_[0]["covariance"][1][1] == pytest.approx(1, abs=0.15)
    assert model.noise_ == pytest.approx(0.5, abs=0.04)
    means, deviations = model.predict(X[800:], return_std=True)
    lower, upper = model.predict_interval(X[800:], 0.9)
    np.testing.assert_allclose(upper - means, 1.645 * deviations, rtol=1e-3)
    assert y[800:].between(lower, upper).mean() == pytest.approx(0.9, abs=0.04)
    assert not hasattr(model, "clusters_")
    assert not hasattr(MultiTaskRegressor(task="site", model="mean").fit(X, y), "shared_")


def test_clusters_follow_the_tasks(study):
    random, X, signal = study
    model = MultiTaskRegressor(task="site", model="clustered", clusters=2)
    model.fit(X, signal + 0.5 * random.normal(size=len(X)))
    odd = np.array([int(site) % 2 for (site,) in model.tasks_])
    assert len(set(model.clusters_ ^ odd)) == 1


def test_counts_scale_with_their_exposure(study):
    random, X, signal = study
    X = X.assign(days=random.integers(1, 9, len(X)))
    model = MultiTaskRegressor(task="site", loss="poisson", exposure="days", effort="low")
    model.fit(X, random.poisson(X.days * np.exp(signal)))
    assert model.features_ == ["dose"]
    assert np.abs(np.log(model.predict(X) / X.days) - signal).mean() < 0.15
    np.testing.assert_allclose(model.predict(X.assign(days=2 * X.days)), 2 * model.predict(X))


@pytest.mark.parametrize("labels", [["D10", "D2"], ["D10", "D2", "D9"]])
def test_classes_are_in_sorted_order(study, labels):
    random, X, signal = study
    places = (signal + random.logistic(size=len(X)) / 2 + len(labels) / 2).clip(0, len(labels) - 1)
    y = np.array(labels)[places.astype(int)]
    model = MultiTaskClassifier(task="site", model="mixed").fit(X, y)
    chances = model.predict_proba(X)
    lower, upper = model.predict_interval(X)
    assert list(model.classes_) == labels
    assert ((lower < chances) & (chances < upper)).all()
    assert (model.classes_[chances.argmax(axis=1)] == model.predict(X)).all()
    assert model.score(X, y) > 1 / len(labels) + 0.2
