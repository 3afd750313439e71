"""The network, and tables with blanks, dates and sparse features."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score

from modefold import MultiTaskClassifier, MultiTaskRegressor

pytestmark = pytest.mark.usefixtures("here")


def shops(days, seed=0):
    random = np.random.default_rng(seed)
    when = np.repeat(pd.Timestamp("2021-01-01") + pd.to_timedelta(days, "D"), 3)
    price = random.normal(size=len(when))
    X = pd.DataFrame({"shop": list("abc") * len(days), "when": when, "price": price})
    X["<sky>"] = random.choice(["sun", "rain", None], len(X))
    y = np.repeat(days, 3) / 200 + 2 * np.abs(price) + X["<sky>"].isna() + (X.shop == "a")
    X.loc[random.random(len(X)) < 0.03, "price"] = np.nan
    return X, (y + 0.1 * random.normal(size=len(X))).rename("y")


def test_the_default_takes_a_frame_as_it_is_and_as_the_command_does(command, here):
    (X, y), (later, truth) = shops(np.arange(300)), shops(np.arange(300, 330), 1)
    model = MultiTaskRegressor(task="shop").fit(X, y)
    assert np.abs(model.predict(later) - truth).mean() < 0.3
    assert model.report_["latest_error"]["column"] == "when"
    assert model.effects_[0]["feature"] == "price"
    assert model.feature_importances_[2] == model.effects_[0]["importance"]
    assert model.coef_.shape == (3, len(model.features_))
    for same in (
        pickle.loads(pickle.dumps(model)).predict(later),
        model.predict(pl.from_pandas(later)),
    ):
        assert np.array_equal(same, model.predict(later))

    X.assign(y=y).to_csv("train.csv", index=False)
    later.to_csv("later.csv", index=False)
    command("fit", "train.csv", "--task", "shop", "--target", "y", "-o", "model")
    command("predict", "model", "later.csv", "-o", "out.csv")
    assert np.allclose(pd.read_csv("out.csv").prediction, model.predict(later), atol=1e-3)
    assert command("show", "model", "--report", "page.html")["effects"][0]["feature"] == "price"
    page = (here / "page.html").read_text()
    assert "Mean prediction along price" in page
    assert "<sky>" not in page


@pytest.mark.parametrize("model", ["auto", "network", "pooled", "ridge", "mean"])
def test_a_wide_sparse_matrix_is_fitted(model):
    rows, width, random = 3000, 30_000, np.random.default_rng(0)
    words = np.c_[random.integers(20, size=(rows, 2)), random.integers(width, size=rows)]
    X = sparse.coo_array(
        (np.ones(words.size), (np.repeat(range(rows), 3), words.ravel())), (rows, width)
    )
    X, y = X.tocsr().sign(), (words[:, :2] < 5).any(axis=1)
    sizes = {"width": 16} if model == "network" else {}
    classifier = MultiTaskClassifier(model=model, effort="low", folds=2, **sizes)
    classifier.fit(X[:-500], y[:-500])
    assert roc_auc_score(y[-500:], classifier.predict_proba(X[-500:].tocsc())[:, 1]) > 0.95


def test_a_task_column_may_be_in_a_sparse_matrix():
    random = np.random.default_rng(0)
    X = np.c_[np.arange(300) % 3, random.normal(size=(300, 4)) * (random.random((300, 4)) < 0.3)]
    y = X[:, 1] * X[:, 0] + 0.1 * random.normal(size=300)
    model = MultiTaskRegressor(task=0, model="ridge", lam=1e-3)
    expected = model.fit(X, y).predict(X)
    found = model.fit(sparse.csr_matrix(X), y).predict(sparse.csr_matrix(X))
    assert np.allclose(found, expected, atol=1e-3)
