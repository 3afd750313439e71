"""What the command's files and messages hold, and what they must not."""

import os
import resource
import signal
import subprocess
import time

import numpy as np
import pandas as pd
import pytest

import modefold

pytestmark = pytest.mark.usefixtures("here")


def formulas():
    x = np.linspace(-1, 1, 40)
    table = pd.DataFrame({"site": ["=a", "@b"] * 20, "@x": x, "y": np.where(x > 0, "+ve", "-5 kg")})
    table.to_csv("whole.csv", index=False)
    table.assign(y=table.y.mask(table.index == 35)).to_csv("in.csv", index=False)
    return table


def test_text_stays_text_in_every_csv_with_a_warning(command, here):
    formulas()
    command(
        "fit", "whole.csv", "--task", "site", "--target", "y", "--loss", "logistic", "-o", "model"
    )
    cells = ["--index", "site,y", "--value", "@x"]
    for words in (
        ["complete", "in.csv", "--interval", 0.9],
        ["complete", "whole.csv", *cells, "--factors", "factors", "--rank", 1],
        ["complete", "whole.csv", *cells, "--at", "whole.csv"],
        ["predict", "model", "whole.csv"],
    ):
        warnings = command(*words, "-o", "out.csv")["warnings"]
        assert any("--verbatim" in it and '"=a"' in it for it in warnings)
        for path in [*here.glob("out*.csv"), *here.glob("factors/*.csv")]:
            texts = pd.read_csv(path, header=None, dtype=str).stack().dropna()
            words = texts[pd.to_numeric(texts, errors="coerce").isna()]
            assert not words.str.match("[-=+@]").any(), path


def test_verbatim_turns_the_guard_off(command):
    table = formulas()
    assert not command("complete", "in.csv", "--verbatim", "-o", "out.csv")["warnings"]
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), table)


def long_job(program, here, *before):
    """Starts a solve that does not end, beside an earlier run's files."""
    values = np.random.default_rng(0).normal(size=(40, 40, 40))
    np.save("in.npy", np.where(values > 0, values, np.nan))
    for name in ("out.npy", "out.lower.npy", "out.upper.npy"):
        (here / name).write_text("earlier")
    flags = (
        "--penalty trace --lambda 0 --tol 1e-30 --max-iter 100000000 --precision f64 --interval 0.9"
    )
    words = [*before, program, "complete", "in.npy", "-o", "out.npy", *flags.split()]
    running = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    time.sleep(0.5)
    return running


def test_an_interrupted_run_leaves_no_earlier_bounds(program, here):
    running = long_job(program, here)
    running.send_signal(signal.SIGINT)
    assert running.wait(30) == 0
    assert all(path.read_bytes() != b"earlier" for path in here.glob("out.*"))


def test_a_failed_run_writes_none_of_its_files(refusal, here):
    formulas()
    (here / "out.csv").write_text("earlier")

    def small_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))

    words = ["complete", "in.csv", "-o", "out.csv", "--report", "page.html"]
    assert "page.html" in refusal(*words, preexec_fn=small_files)
    assert (here / "out.csv").read_text() == "earlier"
    assert sorted(path.name for path in here.iterdir()) == ["in.csv", "out.csv", "whole.csv"]


def test_nohup_keeps_a_run_going(program, here):
    running = long_job(program, here, "nohup")
    running.send_signal(signal.SIGHUP)
    time.sleep(0.1)
    running.send_signal(signal.SIGTERM)
    assert running.wait(30) != -signal.SIGHUP


def people():
    random, rows = np.random.default_rng(0), np.arange(80)
    X = pd.DataFrame({"site": rows % 8, "name": [f"Person_{row}" for row in rows]})
    X["age"] = random.normal(50, 12, 80)
    return X, 0.3 * X.age + X.site + random.normal(size=80)


def test_names_stay_out_of_a_model_unless_asked_for(command, here):
    X, y = people()
    X.assign(y=y).to_csv("in.csv", index=False)
    words = ["fit", "in.csv", "--task", "site", "--target", "y", "-o", "model"]
    assert '"name"' in command(*words, "--report", "page.html")["warnings"][0]
    assert b"Person" not in (here / "model").read_bytes() + (here / "page.html").read_bytes()
    command(*words, "--features", "name,age", "--model", "ridge")
    assert b"Person" in (here / "model").read_bytes()

    with pytest.warns(UserWarning, match="left out"):
        assert modefold.MultiTaskRegressor(task="site").fit(X, y).features_ == ["age"]


def test_a_model_that_holds_rows_says_so(command):
    X, y = people()
    X.assign(y=y).to_csv("in.csv", index=False)
    X.assign(y=y, site=9)[:5].to_csv("new.csv", index=False)
    words = ["fit", "in.csv", "--task", "site", "--target", "y", "--model", "mean", "-o", "model"]
    assert "holds" in str(command(*words, "--kernel", "gaussian")["notes"])
    assert "holds" not in str(command(*words).get("notes"))
    assert "holds" in str(command("adapt", "model", "new.csv", "-o", "grown")["notes"])


def field():
    i, j, k = np.mgrid[:20, :30, :40]
    return (np.sin(i / 3 + j / 5) * np.cos(k / 4 + i * j / 90)).astype("f4")


def test_compression_finds_a_code_for_land():
    sea = 15 + 5 * field()
    sea[:, :10, :15] = -9999
    with pytest.warns(UserWarning, match="-9999"):
        file = modefold.compress(sea, psnr=40)
    assert file == modefold.compress(sea, psnr=40, na=[-9999])
    assert np.abs(modefold.decompress(file) - sea).max() < 1


@pytest.mark.parametrize("bound", [{"psnr": 30}, {"max_error": 0.1}])
def test_decoded_values_stay_within_the_range(bound):
    rain = np.maximum(field(), 0)
    decoded = modefold.decompress(modefold.compress(rain, **bound))
    assert decoded.min() == 0
    assert decoded.max() <= rain.max()


def test_saving_keeps_the_method(command):
    random = np.random.default_rng(0)
    users, films = random.normal(size=(150, 3)), random.normal(size=(120, 3))
    user, film = np.divmod(random.permutation(150 * 120)[:4000], 120)
    rating = (users[user] * films[film]).sum(1) + random.normal(size=4000)
    table = pd.DataFrame({"user": user, "film": film, "rating": rating})
    table[:3000].to_csv("train.csv", index=False)
    table[3000:].to_csv("test.csv", index=False)
    words = [
        "complete",
        "train.csv",
        "--index",
        "user,film",
        "--value",
        "rating",
        "--at",
        "test.csv",
    ]
    plain, saved = (command(*words, "-o", "out.csv", *more) for more in ([], ["--save", "model"]))
    assert saved["params"]["penalty"] == "cp"
    assert saved["score"]["rmse"] < 1.01 * plain["score"]["rmse"]


def test_the_vulkan_loader_is_quiet(program, gpu):
    bare = {name: value for name, value in os.environ.items() if name != "XDG_RUNTIME_DIR"}
    assert (
        subprocess.run([program, "devices"], env=bare, capture_output=True, check=True).stderr
        == b""
    )


def test_the_page_gives_the_validated_error(command, here):
    X, y = people()
    X.assign(y=y.mask(y.index % 7 == 0)).to_csv("in.csv", index=False)
    error = command("complete", "in.csv", "-o", "out.csv", "--report", "page.html")[
        "expected_error"
    ]
    assert f">{error:.4g} rmse<" in (here / "page.html").read_text()


def test_a_word_among_blanks_is_no_stray(command):
    X, y = people()
    X.assign(y=y, name=np.where(X.index < 4, "Pave", "")).to_csv("in.csv", index=False)
    words = ["fit", "in.csv", "--task", "site", "--target", "y", "--missing", "mean", "-o", "model"]
    assert "Pave" not in str(command(*words)["warnings"])


@pytest.mark.parametrize("name", ["sea.nc", "scene.TIF"])
def test_a_scientific_format_points_to_xarray(refusal, name):
    assert "xarray" in refusal("complete", name, "-o", "out.npy")
