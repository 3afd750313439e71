import pickle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer

from modefold import MultiTaskClassifier, MultiTaskRegressor
from samples import shops

MEAN: dict[str, Any] = {"model": "mean", "lam": 1e-4, "beta": 0.5}


def test_default_fit_recovers_the_weights() -> None:
    X, y = shops()
    model = MultiTaskRegressor(task=["shop"]).fit(X, y)
    assert model.score(X, y) > 0.99
    assert model.tasks_ == [(str(shop),) for shop in range(10, 16)]
    assert model.features_ == ["price", "staff", "weather=rain", "weather=sun"]
    np.testing.assert_allclose(model.coef_[:, 1], 0.5, atol=0.05)
    encoded = pd.get_dummies(X.drop(columns="shop")).to_numpy(float)
    by_hand = (encoded * model.coef_[X.shop - 10]).sum(axis=1) + model.intercept_[X.shop - 10]
    np.testing.assert_allclose(model.predict(X), by_hand)


def test_blank_target_drops_the_row_for_that_target_only() -> None:
    X, y = np.ones((2, 1)), np.array([[3, 4], [np.nan, 4]])
    model = MultiTaskRegressor(model="trace", lam=1, raw=True, tol=1e-8).fit(X, y)
    np.testing.assert_allclose(model.predict(X), [[2.4, 3.2]] * 2, atol=1e-3)


def test_score_passes_over_blank_targets_and_matches_them_by_name() -> None:
    X, y = shops()
    both = pd.DataFrame({"sales": y.mask(y.index % 4 == 0), "losses": -y})
    model = MultiTaskRegressor(task="shop", **MEAN).fit(X, both)
    assert model.score(X, both[["losses", "sales"]]) == model.score(X, both.to_numpy()) > 0.99


def test_columns_match_by_name_or_else_by_position() -> None:
    X, y = shops()
    named = MultiTaskRegressor(task="shop", **MEAN).fit(X, y)
    unnamed = MultiTaskRegressor(task=0, **MEAN).fit(X.to_numpy(), y.to_numpy())
    expected = named.predict(X)
    shuffled = X[X.columns[::-1]].assign(note="unused").astype({"shop": float})
    for found in (named.predict(shuffled), named.predict(X.to_numpy()), unnamed.predict(X)):
        np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize(
    ("labels", "spelled"),
    [
        ([12.0, 0.5], ["0.5", "12"]),
        (np.array([0.1, -0.0], np.float32), ["0", "0.1"]),
        (["007", "7"], ["007", "7"]),
        (pd.array([2**53 + 1, 1], "Int64"), ["1", "9007199254740993"]),
        (pd.Categorical([3.0, 4.0]), ["3", "4"]),
        ([True, False], ["False", "True"]),
        (
            np.array(["2024-03-01", "2024-03-02T09:30"], "M8[s]"),
            ["2024-03-01", "2024-03-02 09:30:00"],
        ),
    ],
)
def test_labels_are_spelled_as_in_a_csv_file(labels: Any, spelled: list[str]) -> None:
    model = MultiTaskRegressor(task="t", **MEAN).fit(pd.DataFrame({"t": labels, "x": 1}), [0, 1])
    assert sorted(label for (label,) in model.tasks_) == spelled


def test_zero_weight_leaves_a_row_out() -> None:
    X, y = shops()
    kept = X.index % 5 != 0
    weighted = MultiTaskRegressor(task="shop", **MEAN).fit(X, y.where(kept, 1e3), kept)
    dropped = MultiTaskRegressor(task="shop", **MEAN).fit(X[kept], y[kept])
    np.testing.assert_allclose(weighted.coef_, dropped.coef_, atol=1e-6)


def test_graph_ties_only_the_tasks_that_it_joins() -> None:
    X, y = shops()
    frame = pd.DataFrame({"weight": [2.0], "target": [11], "source": [10]})
    first, second = (
        MultiTaskRegressor(task="shop", model="graph", graph=graph, lam=1e-4, gamma=1e6).fit(X, y)
        for graph in ([(10.0, "11", 2)], frame)
    )
    np.testing.assert_array_equal(first.coef_, second.coef_)
    np.testing.assert_allclose(first.coef_[0], first.coef_[1], atol=1e-2)
    assert abs(first.coef_[0, 0] - first.coef_[2:, 0]).max() > 0.1


def test_group_and_fold_columns_are_not_features() -> None:
    X, y = shops()
    X = X.assign(chain=X.shop % 2, week=X.index % 3, size=X.index % 2)
    model = MultiTaskRegressor(
        task="shop", model="orthogonal", group="chain", folds="week", categorical="size", gamma=0
    ).fit(X, y)
    assert model.features_ == ["price", "staff", "weather=rain", "weather=sun", "size=0", "size=1"]
    assert model.score(X.drop(columns=["chain", "week"]), y) > 0.95


def test_adapt_adds_tasks_and_leaves_the_old_alone() -> None:
    X, y = shops(count=9)
    old, new = X.shop < 18, X.shop == 18
    model = MultiTaskRegressor(task="shop", **MEAN).fit(X[old], y[old])
    grown = model.adapt(X[new][:6], y[new][:6].to_numpy())
    with pytest.warns(UserWarning, match="not seen in training"):
        before = model.score(X[new], y[new])
    assert grown.score(X[new], y[new]) > max(before, 0.95)
    np.testing.assert_array_equal(grown.predict(X[old]), model.predict(X[old]))


def test_saved_and_pickled_models_predict_the_same(tmp_path: Path) -> None:
    X, y = shops()
    model = MultiTaskClassifier(task="shop", **MEAN).fit(X, y > 1)
    model.save(tmp_path / "model")
    for copy in (MultiTaskClassifier.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict(X), model.predict(X), strict=True)
        assert copy.report_ == model.report_
    with pytest.raises(ValueError, match="must be squared or poisson for a MultiTaskRegressor"):
        MultiTaskRegressor.load(tmp_path / "model")
    (tmp_path / "model").write_text("shop,price")
    with pytest.raises(ValueError, match="not a modefold model"):
        MultiTaskClassifier.load(tmp_path / "model")
    with pytest.raises(FileNotFoundError):
        model.save(tmp_path / "absent" / "model")


def test_classes_are_sorted_as_scikit_learn_expects() -> None:
    X, sales = shops()
    y = np.where(sales > 1, "D2", "D10")
    model = MultiTaskClassifier(task="shop", **MEAN).fit(X, y)
    assert model.classes_.tolist() == ["D10", "D2"]
    assert get_scorer("roc_auc")(model, X, y) > 0.95
    assert (model.coef_[:, 0] < 0).all()
    np.testing.assert_array_equal(
        model.classes_[model.predict_proba(X).argmax(1)], model.predict(X)
    )


def test_each_target_has_its_own_classes() -> None:
    X, sales = shops()
    y = pd.DataFrame({"busy": np.where(sales > 1, "D2", "D10"), "loss": (sales < 0) * 2 - 1})
    y.loc[::7, "busy"] = None
    model = MultiTaskClassifier(task="shop", loss="hinge", **MEAN).fit(X, y)
    assert [pair.tolist() for pair in model.classes_] == [["D10", "D2"], [-1, 1]]
    assert set(model.predict(X)[:, 1]) == {-1, 1}
    assert model.score(X, y) > 0.95
    assert np.sign(model.coef_[:, 0]).tolist() == [-1, 1] * 6
    assert not hasattr(model, "predict_proba")


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
@pytest.mark.parametrize("on_gpu", [False, True])
def test_classifier_converges_despite_blank_labels(
    loss: str, on_gpu: bool, request: pytest.FixtureRequest
) -> None:
    X, sales = shops(count=2)
    y = np.stack([sales > 1, sales < 0], axis=1).astype(float)
    y[::5, 0] = np.nan
    device = request.getfixturevalue("gpu") if on_gpu else "cpu"
    model = MultiTaskClassifier(task="shop", model="l21", loss=loss, lam=0.03, tol=1e-3)
    assert model.set_params(device=device).fit(X, y).report_["status"] == "converged"


def test_score_takes_ones_for_booleans_and_refuses_other_labels() -> None:
    X, sales = shops()
    model = MultiTaskClassifier(task="shop", **MEAN).fit(X, sales > 1)
    assert model.score(X, (sales > 1) * 1.0) == model.score(X, sales > 1) > 0.95
    with pytest.raises(ValueError, match="'sales' has '2'"):
        model.score(X, (sales > 1) * 2)


def test_several_labels_work_with_scorers() -> None:
    X, sales = shops()
    y = np.stack([sales > 1, sales < 0, sales > 2], axis=1).astype(int)
    model = MultiTaskClassifier(task="shop", **MEAN).fit(X, y)
    np.testing.assert_array_equal(model.decision_function(X) > 0, model.predict(X))
    np.testing.assert_array_equal(np.argmax(model.predict_proba(X), axis=2).T, model.predict(X))
    assert get_scorer("roc_auc")(model, X, y) > 0.95


def test_kernel_model_has_no_weights() -> None:
    X, y = shops()
    model = MultiTaskRegressor(task="shop", kernel="gaussian", bandwidth=2, **MEAN).fit(X, y)
    assert model.score(X, y) > 0.95
    assert not hasattr(model, "coef_")


def test_stopping_at_the_cap_is_a_warning() -> None:
    with pytest.warns(ConvergenceWarning):
        MultiTaskRegressor(task="shop", model="trace", lam=0.01, max_iter=1).fit(*shops())


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("price", np.inf, 'row 3 of "price" is inf'),
        ("shop", np.nan, "row 3 of 'shop' is blank"),
    ],
)
def test_bad_cell_is_placed(column: str, cell: Any, message: str) -> None:
    X, y = shops()
    X = X.astype(object)
    X.loc[3, column] = cell
    with pytest.raises(ValueError, match=message):
        MultiTaskRegressor(task="shop", **MEAN).fit(X, y)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"task": "school"}, "task names the column 'school'"),
        ({"task": 4}, "task names the column 4"),
        ({"task": ["shop", "shop"]}, "two columns"),
        ({"model": "lasso"}, "model cannot be"),
        ({"model": "graph"}, "graph is empty"),
        ({"model": "graph", "task": "shop", "graph": [(10, 99)]}, 'the task "99"'),
        ({"graph": ["ab"]}, "an edge is"),
        ({"folds": 1}, "folds is 1"),
    ],
)
def test_bad_setting_is_named(settings: dict[str, Any], message: str) -> None:
    with pytest.raises(ValueError, match=message):
        MultiTaskRegressor(**settings).fit(*shops())
