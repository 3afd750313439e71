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


def test_trials_and_weights_count_rows(study):
    random, X, signal = study
    X = X.assign(size=random.integers(1, 6, len(X)))
    sick = random.binomial(X["size"], 1 / (1 + np.exp(-signal)))
    settings = {"task": "site", "model": "mixed", "varying": "dose"}
    model = MultiTaskClassifier(trials="size", **settings).fit(X, sick)
    both, y = pd.concat([X, X]).drop(columns="size"), np.repeat([1, 0], len(X))
    counts = np.append(sick, X["size"] - sick)
    weighted = MultiTaskClassifier(**settings).fit(both, y, sample_weight=counts)
    assert list(model.classes_) == [0, 1]
    np.testing.assert_allclose(model.predict_proba(both), weighted.predict_proba(both), atol=1e-4)
    assert model.shared_[1]["lower"] == pytest.approx(weighted.shared_[1]["lower"], abs=1e-4)
    assert model.score(X, sick) == pytest.approx(weighted.score(both, y, counts))


def test_likelihoods_find_an_interaction(study):
    random, X, _ = study
    X = X.assign(arm=random.choice(["a", "b"], len(X)), unused=0.0)
    y = random.normal(size=40)[X.site] + 0.3 * X.dose * (X.arm == "b") + random.normal(size=len(X))
    settings = {"task": "site", "model": "mixed", "varying": "none", "likelihood": "ml"}
    plain, crossed = (
        MultiTaskRegressor(features=features, **settings).fit(X, y)
        for features in (["dose", "arm"], "dose*arm")
    )
    assert crossed.features_ == ["dose", "dose:arm=b", "arm=a", "arm=b"]
    assert (plain.report_["parameters"], crossed.report_["parameters"]) == (5, 6)
    assert crossed.report_["bic"] < plain.report_["bic"] - 5
    assert crossed.predict(X.drop(columns="unused")).shape == y.shape
    assert crossed.feature_importances_.shape == (X.shape[1],)
