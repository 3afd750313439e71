"""Workbooks in the command."""

import datetime as dt
import zipfile

import openpyxl
import pandas as pd
import pytest

pytestmark = pytest.mark.usefixtures("here")


def workbook(*sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name in sheets:
        sheet = book.create_sheet(name)
        sheet.append([name, "y"])
        for row in range(20):
            sheet.append([row / 2, None if row == 5 else row + 0.25])
    return book


def test_the_active_sheet_is_read_and_the_others_are_named(command, refusal):
    book = workbook("old", "new")
    book.create_sheet("blank")
    book.active = 1
    book.save("in.xlsx")
    [warning] = command("complete", "in.xlsx", "-o", "out.csv")["warnings"]
    assert pd.read_csv("out.csv").columns[0] == "new"
    assert '"old"' in warning
    assert "blank" not in warning
    assert "--sheet" in warning
    assert not command("complete", "in.xlsx", "--sheet", "OLD", "-o", "out.csv")["warnings"]
    assert pd.read_csv("out.csv").columns[0] == "old"
    assert '"old", "new"' in refusal("complete", "in.xlsx", "--sheet", "x", "-o", "out.csv")


def test_a_formula_needs_its_value(command, refusal):
    book = workbook("x")
    book.active["B7"] = '=IF(A7>0,"",1)'
    book.save("in.xlsx")
    assert "B7" in refusal("complete", "in.xlsx", "-o", "out.csv")

    # Excel stores a result of empty text so, and that is a gap.
    with zipfile.ZipFile("in.xlsx") as old, zipfile.ZipFile("saved.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'<c r="B7">', b'<c r="B7" t="str">'))
    command("complete", "saved.xlsx", "-o", "out.csv")
    assert pd.read_csv("out.csv").y[5] == pytest.approx(5.25, abs=0.2)


def test_cells_are_read_as_they_are_shown(command):
    book = workbook("x")
    sheet = book.active
    for column, name in enumerate(["is", "postcode", "hour"], 3):
        sheet.cell(1, column, name)
    for row in range(20):
        sheet.cell(row + 2, 3, row % 2 == 0)
        sheet.cell(row + 2, 4, 1067 + row % 2).number_format = "00000"
        sheet.cell(row + 2, 5, dt.timedelta(hours=20 + row)).number_format = "h:mm"
    sheet.cell(2, 4, -5)
    sheet.cell(2, 5, -1.5 / 24).number_format = "[h]:mm"
    book.save("in.xlsx")
    command("complete", "in.xlsx", "-o", "out.csv", "--verbatim")
    shown = pd.read_csv("out.csv", dtype=str)
    assert shown.iloc[6, 2:].tolist() == ["TRUE", "01067", "26:00:00"]
    assert shown.iloc[0, 3:].tolist() == ["-00005", "-01:30:00"]


def test_booleans_are_one_label_in_any_case(command, here):
    rows = [
        f"{flag},{row},{row + 5 * (flag[0] in 'tT')}"
        for row in range(9)
        for flag in ("true", "True", "FALSE")
    ]
    (here / "in.csv").write_text("flag,x,y\n" + "\n".join(rows))
    command("fit", "in.csv", "--task", "flag", "--target", "y", "-o", "model")
    assert len(command("show", "model")["tasks"]) == 2
