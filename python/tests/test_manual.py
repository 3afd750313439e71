import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from samples import may_reach_the_cap

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests/fixtures"


@may_reach_the_cap
@pytest.mark.parametrize("page", ["docs/python.md", "docs/imputation.md"])
def test_examples_in_the_manual_run(page, tmp_path, monkeypatch):
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.S | re.M)
    assert blocks
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(blocks), "the manual's examples", "exec"), {})


def write_the_manuals_files():
    shutil.copy(FIXTURES / "completion/gaps.npy", "gaps.npy")
    shutil.copy(FIXTURES / "formats/v1.npy", "clip.npy")
    shutil.copy(FIXTURES / "formats/picture.png", "photo.png")
    train = (FIXTURES / "formats/examples.csv").read_text()
    cells = (
        "site,dose,day,response\n"
        + (FIXTURES / "completion/repeats.csv").read_text().split("\n", 1)[1]
    )
    stamps = np.datetime64("2024-03-01T00:00") + np.arange(16) * np.timedelta64(6, "h")
    readings = [
        f"{meter},{stamp},{at % 4}\n" for meter in "ab" for at, stamp in enumerate(stamps) if at % 5
    ]
    files = {
        "train.csv": train,
        "new_sites.csv": train.replace("north", "west"),
        "edges.csv": "source,target,weight\nnorth,east,1\n",
        "cells.csv": cells,
        "wanted.csv": cells,
        "sensors.csv": "when,a,b\n"
        + "".join(f"{stamp},{at % 4},{at % 5 or ''}\n" for at, stamp in enumerate(stamps)),
        "panel.csv": "country,year,share,size\n"
        + "".join(f"{'abc'[at % 3]},{at // 3},{at % 7 or ''},{at}\n" for at in range(30)),
        "patients.csv": "ward,age,dose\n"
        + "".join(f"{at % 3},{at},{at % 7 or ''}\n" for at in range(30)),
        "ratings.csv": "user,film,stars\n"
        + "".join(f"u{at % 7},f{at % 11},{at % 5}\n" for at in range(50)),
        "new_users.csv": "user,film,stars\nnew,f1,4\nnew,f2,1\n",
        "films.csv": "film,year\n" + "".join(f"f{at},{1990 + at}\n" for at in range(11)),
        "meters.csv": "meter,when,load\n" + "".join(readings),
    }
    for name, text in files.items():
        Path(name).write_text(text)
    scratch = ["-vf", "geq=lum='255*eq(mod(X+Y,5),0)',format=gray", "scratches.png"]
    for arguments in (["photo.png", *scratch], [str(FIXTURES / "formats/clip.y4m"), "movie.mp4"]):
        subprocess.run(["ffmpeg", "-v", "error", "-i", *arguments], check=True)


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="the manual's video needs ffmpeg")
@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        *(
            f"docs/{name}.md"
            for name in ("tables", "completion", "auto", "multitask", "compression", "command")
        ),
        "docs/mixed.md",
        "docs/cp.md",
        "docs/serving.md",
        "docs/schema.md",
        "docs/imputation.md",
        "docs/repair.md",
    ],
)
def test_commands_in_the_manual_run(page, command, tmp_path, monkeypatch):
    lines = "".join(
        re.findall(r"^```sh\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.S | re.M)
    ).splitlines()
    assert lines
    monkeypatch.chdir(tmp_path)
    write_the_manuals_files()
    for line in lines:
        words, _, saved = line.partition(" --json > ")
        report = command(*words.split()[1:])
        if saved:
            Path(saved).write_text(json.dumps(report))
