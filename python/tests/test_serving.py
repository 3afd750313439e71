import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

import modefold

INDEX = ["user", "film"]


@pytest.fixture(scope="module")
def ratings():
    """Ratings of old films and of new ones, and the features that the films' loadings follow."""
    random = np.random.default_rng(0)
    features = random.normal(size=(120, 2)).round(2)
    truth = random.normal(0.5, 1, (80, 2)) @ (features + random.normal(0, 0.2, (120, 2))).T
    user, film = np.nonzero(random.random(truth.shape) < 0.3)
    stars = truth[user, film] + random.normal(0, 0.3, len(user))
    table = pd.DataFrame({"user": user, "film": film, "stars": stars})
    films = pd.DataFrame(features, columns=["pace", "mood"]).rename_axis("film")
    return table[table.film < 100], table[table.film >= 100], films


@pytest.fixture(scope="module")
def model(ratings):
    return modefold.CpModel.fit(ratings[0], INDEX, "stars", side={"film": ratings[2]}, rank=3)


def error(table):
    return np.sqrt(np.mean((np.asarray(table["stars"]) - np.asarray(table["prediction"])) ** 2))


@pytest.mark.filterwarnings("ignore:.*has no observation")
def test_side_features_come_from_a_frame_or_from_the_tables_own_columns(ratings):
    old, new, films = ratings
    assert error(modefold.complete_cells(old, INDEX, "stars", at=new)) > 1.2
    for side in (films, pl.from_pandas(films.reset_index())):
        assert (
            error(modefold.complete_cells(old, INDEX, "stars", at=new, side={"film": side})) < 0.55
        )
    old, new = (part.join(films, on="film") for part in (old, new))
    assert error(modefold.complete_cells(old, INDEX, "stars", at=new)) < 0.55
    with pytest.raises(ValueError, match="'actor', which is not an index column"):
        modefold.complete_cells(old, INDEX, "stars", side={"actor": films})


def test_a_model_serves_new_films_and_survives_saving(ratings, model, command, tmp_path):
    new = ratings[1]
    model.save(tmp_path / "model")
    new.to_csv(tmp_path / "new.csv", index=False)
    copies = [model, modefold.CpModel.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))]
    with pytest.warns(UserWarning, match="new to the model: 20"):
        found, *others = [copy.predict(new, interval=0.9) for copy in copies]
    assert all(found.equals(other) for other in others)
    assert isinstance(model.predict(pl.from_pandas(ratings[0])), pl.DataFrame)
    assert error(found) < 0.55
    report = command("predict", tmp_path / "model", tmp_path / "new.csv", "-o", tmp_path / "o.csv")
    assert report["score"]["rmse"] == pytest.approx(error(found))


def test_adapt_improves_new_films_and_leaves_old_ones(ratings, model):
    old, new, _ = ratings
    first, later = new[new.user < 50], new[new.user >= 50]
    grown = model.adapt(first)
    pd.testing.assert_frame_equal(grown.predict(old), model.predict(old))
    with pytest.warns(UserWarning, match="are new"):
        assert error(grown.predict(later)) < 0.9 * error(model.predict(later))


@pytest.mark.filterwarnings("ignore:.*counts as its mean")
def test_adapt_names_a_side_feature_that_is_no_number(ratings, model):
    typed = pd.DataFrame({"film": [110], "pace": ["fast"], "mood": [1.0]})
    with pytest.warns(UserWarning, match='"fast" is not a number'):
        model.adapt(ratings[1], side={"film": typed})


def test_top_lists_are_the_best_unlisted_cells(ratings, model):
    old = ratings[0]
    top = model.top(old, 4, per="user")
    every = model.predict(
        pd.MultiIndex.from_product([range(80), range(100)], names=INDEX).to_frame(index=False)
    )
    unlisted = every[every.merge(old, how="left").stars.isna()]
    best = (
        unlisted.sort_values(["user", "prediction"], ascending=[True, False])
        .groupby("user")
        .head(4)
    )
    pd.testing.assert_frame_equal(top.drop(columns="rank"), best.reset_index(drop=True))
    assert top["rank"].tolist() == [1, 2, 3, 4] * 80
    alone = model.top(pl.DataFrame({"user": [3]}), 1, per="user")
    assert alone["prediction"][0] == every[every.user == 3].prediction.max()


@pytest.mark.parametrize(
    "settings", [{"rank": 2, "nonnegative": True}, {"ranks": [2, 2, 2], "center": "none"}]
)
def test_project_gives_a_fitted_sample_its_scores(settings):
    random = np.random.default_rng(1)
    values = np.einsum("ir,jr,kr->ijk", *(random.random((size, 2)) ** 2 for size in (6, 15, 12)))
    tensor = xr.DataArray(values, {"sample": list("abcdef")}, ("sample", "emission", "excitation"))
    fitted = pickle.loads(
        pickle.dumps(modefold.TensorCompleter(factors=True, **settings).fit(tensor))
    )
    scores = fitted.project(tensor[4:].where(random.random((2, 15, 12)) < 0.7))
    xr.testing.assert_allclose(scores, fitted.factors_[0][4:], atol=5e-3)
    with pytest.raises(ValueError, match="n x 15 x 12"):
        fitted.project(values[:, :, :5])
