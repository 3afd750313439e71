import numpy as np
import pandas as pd
import pytest
from scipy import stats

import modefold


@pytest.fixture(scope="module")
def survey():
    random, rows = np.random.default_rng(0), 400
    age, smokes = random.normal(50, 10, rows).round(), random.random(rows) < 0.4
    whole = pd.DataFrame(
        {
            "age": pd.array(age, "Int64"),
            "smokes": pd.array(smokes, "boolean"),
            "cigarettes": np.where(smokes, random.gamma(4, 4, rows), 0),
            "region": pd.Categorical(random.choice(["north", "south", "west"], rows)),
            "town": [f"town {at}" for at in random.integers(40, size=rows)],
            "mood": random.integers(1, 6, rows).astype(float),
            "pressure": 80 + age + 8 * smokes + random.normal(0, 5, rows),
        }
    )
    hidden = random.random(whole.shape) < 0.2
    hidden[:, -1] = False
    return whole, whole.mask(hidden)


def test_every_kind_of_column_is_drawn_from_what_it_can_have(survey):
    whole, holed = survey
    tables = modefold.impute(holed, 6)
    for table in tables:
        assert table.dtypes.equals(holed.dtypes)
        assert table.where(holed.notna()).equals(holed)
        assert table.notna().all(axis=None)
        assert set(table.mood) == {1, 2, 3, 4, 5}
        drawn = table.cigarettes[holed.cigarettes.isna()]
        assert drawn.min() == 0
        assert 0.45 < (drawn == 0).mean() < 0.75
    for name in holed.columns.drop("pressure"):
        assert not tables[0][name].equals(tables[1][name]), name
    assert modefold.impute(holed, 6)[3].equals(tables[3])
    assert not modefold.impute(holed, 6, seed=1)[3].equals(tables[3])
    # A fill by the mean would narrow the ages, and tighten their relation to the pressure.
    ages = np.array([table.age for table in tables], float)
    assert ages.std() == pytest.approx(whole.age.std(), rel=0.03)
    likeness = np.mean([np.corrcoef(age, whole.pressure)[0, 1] for age in ages])
    assert likeness == pytest.approx(whole.age.astype(float).corr(whole.pressure), abs=0.02)


@pytest.mark.parametrize(
    "draw",
    [
        lambda table: modefold.impute(table, 200, time="none"),
        lambda table: modefold.Imputer().fit(table).sample(table, 200),
    ],
)
def test_draws_take_in_the_uncertainty_of_the_model(draw):
    values = np.random.default_rng(0).normal(size=(400, 2))
    values[40:, 0] = np.nan
    means = np.array(draw(pd.DataFrame(values, columns=["x", "y"])))[:, :, 0].mean(1)
    # Forty values know the mean to 0.16 deviations. Draws from one model would vary by 0.05.
    assert 0.11 < means.std() / np.nanstd(values[:, 0]) < 0.22


def test_draws_of_a_series_move_together_and_cover_its_sums():
    random, hours = np.random.default_rng(0), np.arange(4800)
    wander = pd.Series(random.normal(size=len(hours))).ewm(alpha=0.1).mean().to_numpy()
    times = pd.date_range("2024-01-01", periods=len(hours), freq="h")
    whole = pd.Series(5 * wander + np.sin(hours * np.pi / 12), times, name="level")
    hidden = (hours % 100 >= 50) & (hours % 100 < 70)
    draws = np.array(modefold.impute(whole.mask(hidden), 20))
    assert (draws[:, ~hidden] == whole[~hidden].to_numpy()).all()
    sums, truth = (it[..., hidden].reshape(-1, 48, 20).sum(2) for it in (draws, whole.to_numpy()))
    assert 0.75 < ((truth - sums.mean(0)) / sums.std(0, ddof=1)).std() < 1.35


def test_the_command_writes_the_same_imputations(survey, here, command):
    holed = survey[1][["age", "region", "pressure"]]
    holed.to_csv("in.csv", index=False)
    command("complete", "in.csv", "-o", "out.csv", "--imputations", 2)
    assert {path.name for path in here.glob("out*")} == {"out.csv", "out.1.csv", "out.2.csv"}
    expected = modefold.impute(pd.read_csv("in.csv"), 2)[1]
    pd.testing.assert_frame_equal(pd.read_csv("out.2.csv"), expected, check_dtype=False)


def test_pooling_follows_rubins_rules():
    estimates = [pd.Series({"a": at, "b": 2.0}) for at in (1.0, 2.0, 3.0)]
    pooled = modefold.pool(estimates, [pd.Series({"b": 4.0, "a": 1.0})] * 3)
    total, share = 1 + 4 / 3, 4 / 7
    freedom = 2 / share**2
    reach = stats.t.ppf(0.975, freedom) * total**0.5
    missing = (4 / 3 + 2 / (freedom + 3)) / (4 / 3 + 1)
    np.testing.assert_allclose(
        pooled.loc["a"], [2, total**0.5, 2 - reach, 2 + reach, missing], 1e-6
    )
    np.testing.assert_allclose(pooled.loc["b"], [2, 2, 2 - 3.919928, 2 + 3.919928, 0], 1e-6)
    small = modefold.pool([2.0, 2.0], [4.0, 4.0], freedom=9)
    assert small.upper[0] == pytest.approx(2 + 2 * stats.t.ppf(0.975, 7.5))


def test_what_cannot_be_imputed_or_pooled_is_refused(survey):
    for call, message in (
        (lambda: modefold.pool([1.0], [1.0]), "two or more"),
        (lambda: modefold.pool([1.0, 2.0], [1.0, -1.0]), "negative"),
        (lambda: modefold.impute(np.ones((5, 2))), "data frame"),
        (lambda: modefold.impute(survey[1], 0), "1 or more"),
        (lambda: modefold.impute(survey[1], denoise=True), "rule out"),
    ):
        with pytest.raises(ValueError, match=message):
            call()
