import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import modefold

FIXTURES = Path(__file__).parents[2] / "tests/fixtures/formats"


def readings(seed, hours=1500, start="2024-01-01"):
    random = np.random.default_rng(seed)
    times = pd.date_range(start, periods=hours, freq="h", name="time")
    weather = 6 * pd.Series(random.normal(size=hours)).ewm(alpha=0.05).mean().to_numpy()
    load = 50 + 10 * (times.hour.to_numpy() == 18) + 2 * weather + random.normal(0, 0.3, hours)
    return pd.DataFrame({"load": load, "air": weather + random.normal(0, 0.1, hours)}, times)


def holed(table, seed=0):
    return table.mask(np.random.default_rng(seed).random(table.shape) < 0.15)


def error(filled, truth, gaps):
    return np.sqrt(np.nanmean((filled - truth)[gaps.isna()] ** 2))


@pytest.fixture(scope="module")
def model():
    return modefold.TableModel.fit(holed(readings(0)))


@pytest.mark.parametrize("start", ["2024-06-01 07:00", "2023-02-03 23:00"])
def test_other_days_are_filled_in_step_with_the_clock(model, start):
    truth = readings(1, 72, start)
    gaps = holed(truth).assign(load=truth.load.mask(truth.index.hour // 4 == 4))
    filled = model.fill(gaps)
    assert filled.where(gaps.notna()).equals(gaps)
    assert error(filled, truth, gaps) < 0.9


def test_one_row_a_dead_sensor_and_other_columns_will_do(model):
    truth = readings(1, 24, "2024-06-01")
    dead = truth.assign(air=np.nan, note="calm")[["note", "air", "load"]]
    filled = model.fill(dead)
    assert filled.drop(columns="air").equals(dead.drop(columns="air"))
    assert np.abs(filled.air - truth.air).mean() < 0.6
    assert model.fill(dead[:1]).air.notna().all()
    with pytest.raises(ValueError, match='no column "air'):
        model.fill(truth[["load"]])
    with pytest.raises(ValueError, match="step"):
        model.fill(truth.set_axis(pd.date_range("2024-06-01", periods=24, freq="min", name="time")))


def test_files_and_pickles_fill_alike_and_hold_no_row(model, here, command):
    gaps = holed(readings(1, 400, "2024-06-01"))
    model.save("model")
    gaps.to_csv("new.csv")
    command("predict", "model", "new.csv", "-o", "out.csv", "--interval", 0.9)
    for other in (modefold.TableModel.load("model"), pickle.loads(pickle.dumps(model))):
        assert other.fill(gaps).equals(model.fill(gaps))
    np.testing.assert_allclose(pd.read_csv("out.csv", index_col=0), model.fill(gaps), atol=2e-3)
    assert (here / "out.lower.csv").exists()
    assert command("show", "model")["params"] == model.report_["params"]
    file, values = Path("model").read_bytes(), readings(0).to_numpy().ravel()
    assert sum(it.tobytes() in file or repr(float(it)).encode() in file for it in values) <= 4


def test_a_model_of_stations_keeps_to_its_own(here, command, refusal):
    def panel(seed, hours, start):
        first = readings(seed, hours, start)
        parts = {
            name: first + at + 0.05 * readings(seed + at + 1, hours, start)
            for at, name in enumerate("abc")
        }
        return pd.concat(parts, names=["station"])

    holed(panel(0, 600, "2024-01-01")).to_csv("old.csv")
    truth = panel(9, 48, "2024-03-01").loc[["c", "b"]]
    (gaps := holed(truth)).to_csv("new.csv")
    command("complete", "old.csv", "-o", "out.csv", "--save", "model")
    command("predict", "model", "new.csv", "-o", "out.csv")
    assert error(pd.read_csv("out.csv", index_col=[0, 1]).to_numpy(), truth, gaps) < 0.7
    gaps.rename({"c": "d"}).to_csv("new.csv")
    assert 'no "station" "d"' in refusal("predict", "model", "new.csv", "-o", "out.csv")


def test_independent_rows_get_labels_that_they_lack(here, command):
    age = np.random.default_rng(0).uniform(20, 90, 300).round()
    stage = np.where(age > 60, "retired", "working")
    people = pd.DataFrame({"age": age, "stage": stage, "senior": pd.array(age > 70, "boolean")})
    new = pd.DataFrame(
        {"age": [25.0, 85.0], "stage": [None, None], "senior": pd.array([None] * 2, "boolean")}
    )
    filled = modefold.TableModel.fit(people).fill(new)
    assert filled.stage.tolist() == ["working", "retired"]
    assert filled.senior.tolist() == [False, True]
    people.to_csv("old.csv", index=False)
    Path("new.csv").write_text("stage;senior;age\n;;25\n;;85\nstudent;;20\n")
    command("complete", "old.csv", "-o", "out.csv", "--save", "model")
    command("predict", "model", "new.csv", "-o", "out.csv")
    lines = ["working;False;25", "retired;True;85", "student;False;20"]
    assert Path("out.csv").read_text().splitlines()[1:] == lines


def test_months_keep_their_phase():
    months = pd.date_range("2000-01-01", periods=300, freq="MS", name="month")
    random = np.random.default_rng(0)
    sales = pd.Series(random.normal(0, 10, 12)[months.month - 1] + random.normal(size=300), months)
    gaps = holed(sales)[245:]
    assert error(modefold.TableModel.fit(holed(sales)[:240]).fill(gaps), sales[245:], gaps) < 2


def test_names_of_many_groups_and_rare_labels_stay_out_of_the_file(here):
    random, patient = np.random.default_rng(0), np.arange(300) // 6
    visits = pd.DataFrame({"patient": [f"name{at}" for at in patient], "ward": ["a", "b"] * 150})
    visits["weight"] = holed(
        pd.Series(random.normal(80, 15, 50)[patient] + random.normal(size=300))
    )
    visits.loc[7, "ward"] = "seclusion"
    modefold.TableModel.fit(visits.sample(frac=1, random_state=0)).save("model")
    assert b"name7" not in Path("model").read_bytes()
    assert b"seclusion" not in Path("model").read_bytes()


def test_a_method_that_cannot_be_saved_is_refused():
    with pytest.raises(ValueError, match="a saved model of series takes"):
        modefold.TableModel.fit(holed(readings(0, 200)), penalty="trace")


def test_the_files_of_version_6_fill_as_they_did():
    gaps, filled = (pd.read_csv(FIXTURES / name) for name in ("readings.csv", "v6-table.csv"))
    found = modefold.TableModel.load(FIXTURES / "v6-table.safetensors").fill(gaps)
    pd.testing.assert_frame_equal(found, filled, rtol=1e-3)
    imputer = modefold._native.Imputer((FIXTURES / "v6-imputer-network.safetensors").read_bytes())
    found = imputer.fill(modefold._job.job("cpu", 1), gaps[["load", "air"]].to_numpy())
    np.testing.assert_allclose(found, np.load(FIXTURES / "v6-imputer-network.npy"), 1e-5)
