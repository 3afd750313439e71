"""The imputer for pipelines."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from modefold import Imputer, _native

FORMATS = Path(__file__).parents[2] / "tests/fixtures/formats"


def wine(hidden):
    table, classes = load_wine(return_X_y=True, as_frame=True)
    return table, table.mask(np.random.default_rng(0).random(table.shape) < hidden), classes


@pytest.mark.parametrize("settings", [{}, {"clusters": 3}, {"rank": 2}])
def test_a_row_is_filled_the_same_alone_and_in_any_batch(settings):
    _, holed, _ = wine(0.3)
    holed.iloc[5] = np.nan
    imputer = Imputer(**settings).fit(holed)
    together = imputer.transform(holed)
    assert np.isfinite(together).all()
    alone = np.vstack([imputer.transform(holed[row : row + 1]) for row in range(len(holed))])
    np.testing.assert_allclose(alone, together, rtol=1e-13)
    many = imputer.transform(holed.iloc[np.arange(40_000) % len(holed)][::-1])[::-1]
    np.testing.assert_allclose(
        many[-len(holed) :], together[np.arange(40_000)[-len(holed) :] % len(holed)], rtol=1e-13
    )
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(imputer)).transform(holed), together)


def test_sorting_by_class_leaks_nothing():
    _, holed, classes = wine(0.6)
    model = make_pipeline(Imputer(effort="low"), StandardScaler(), LogisticRegression())
    folds = list(StratifiedKFold(3, shuffle=True, random_state=0).split(holed, classes))
    shuffled = [tuple(map(np.random.default_rng(0).permutation, fold)) for fold in folds]
    scores = [
        cross_val_score(model, holed, classes, cv=splits).mean() for splits in (folds, shuffled)
    ]
    assert abs(scores[0] - scores[1]) < 0.03


def test_whole_rows_teach_it_and_frames_keep_their_names():
    table, holed, _ = wine(0.2)
    # The bound is above the column's mean, so that it binds every part of a blend.
    bounded = Imputer(bounds={"alcohol": (13.125, None)})
    imputer = bounded.set_output(transform="pandas").fit(table[::2])
    new, truth = holed[1::2], table[1::2]
    filled = imputer.transform(new)
    assert filled.columns.equals(table.columns)
    assert filled.alcohol[new.alcohol.isna()].min() == 13.125
    errors = ((filled - truth) / truth.std()).to_numpy()[new.isna()]
    assert np.sqrt(np.mean(errors**2)) < 0.85

    lower, upper = imputer.transform_interval(new, 0.9)
    assert 0.8 < ((lower <= truth) & (truth <= upper)).to_numpy()[new.isna()].mean() < 0.96
    draws = imputer.sample(new, 4)
    assert ((np.ptp(draws, axis=0) > 0) == new.isna()).drop(columns="alcohol").all(axis=None)
    np.testing.assert_array_equal(draws, imputer.sample(new, 4))
    assert not np.array_equal(draws, imputer.sample(new, 4, seed=1))


def test_a_value_outside_its_transform_is_kept_and_fills_the_rest():
    table, _, _ = wine(0)
    row = np.array([[0, -1, *[np.nan] * 11]])
    filled = Imputer(value_transform="log").fit(table.to_numpy()).transform(row)
    assert filled[0, :2].tolist() == [0, -1]
    assert np.isfinite(filled).all()


@pytest.mark.parametrize("name", ["v1-imputer-mixtures", "v1-imputer-factors", "v5-imputer-kinds"])
def test_imputers_of_each_version_fill_as_they_did(name):
    model = _native.Imputer((FORMATS / f"{name}.safetensors").read_bytes())
    rows, fills, lower, upper = np.load(FORMATS / f"{name}.npy")
    job = _native.Job("{}", None)
    np.testing.assert_allclose(model.fill(job, rows), fills, rtol=1e-9)
    np.testing.assert_allclose(model.interval(job, rows, 0.9), [lower, upper], rtol=1e-9)
