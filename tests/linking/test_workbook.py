"""The workbook of ``sociolab link --out FILE.xlsx``, and its round trip through a spreadsheet program."""

import json
import os
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from openpyxl.comments import Comment
from openpyxl.styles import PatternFill

from sociolab import cli
from sociolab.linking import ProfileLinker, output, read_profiles, workbook


@pytest.fixture(autouse=True)
def profiles(linker, unseen, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ProfileLinker, "pretrained", lambda: linker)
    rows = unseen[["organization", "handle", "display_name", "description"]].head(12)
    rows = rows.assign(followers=["", *range(60, 71)], unused="")
    rows.to_csv("in.csv", index=False)
    return rows


def run_link(*arguments, source="in.csv", out="out.xlsx"):
    return cli.main(["link", "--profiles", source, "--out", out, *arguments])


def read_sheet(path="out.xlsx"):
    header, *rows = openpyxl.load_workbook(path).active.values
    return pd.DataFrame(rows, columns=header, dtype=object)


def edit_sheet(row, **cells):
    """Set cells of the data row at index ``row``, adding any missing column, and save with openpyxl."""
    book = openpyxl.load_workbook("out.xlsx")
    for name, value in cells.items():
        header = [cell.value for cell in book.active[1]]
        column = [*header, name].index(name) + 1
        book.active.cell(1, column, name)
        book.active.cell(row + 2, column, value)
    book.save("out.xlsx")


def get_corrections(path="out.xlsx"):
    return read_sheet(path).query("decided_by == 'correction'").set_index("handle")["predicted"].to_dict()


def test_rows_are_rounded_and_sorted_by_risk_then_certainty():
    rows = pd.DataFrame({"organization": "Acme", "handle": list("abcde"), "display_name": "Acme"})
    rows["posts"] = [[]] * 5
    rows["impostor_risk"] = [0.001, 0.912, 0.0, "", "0.6"]  # Rows of an earlier output hold text.
    rows["probability"] = [0.987, 0.9, 0.514, "unsure", "0.7"]
    output.write_output(rows, Path("out.xlsx"))
    assert read_sheet()[["handle", "impostor_risk", "probability"]].to_numpy().tolist() == [
        ["b", 0.91, 0.9],
        ["e", 0.6, 0.7],
        ["c", 0, 0.51],
        ["a", 0, 0.99],
        ["d", None, "unsure"],
    ]


@pytest.mark.parametrize("path", ["out.xlsx", "out.csv"])
def test_nullable_follower_counts_of_a_search_merge_without_loss(path, linker):
    classified = linker.classify(read_profiles("in.csv").head(2))
    classified["followers"] = pd.array([64, None], "Int64")
    output.write_output(classified, Path(path))
    previous = read_profiles(path)
    assert set(previous["followers"]) == {"64", ""}
    assert not output.merge_previous(classified, previous)[1]


def test_layout():
    assert run_link() == 0
    rows = read_sheet()
    assert rows.columns[rows.isna().all()].tolist() == ["label"]
    assert set(rows["followers"]) == {None, *range(60, 71)}
    sheet = openpyxl.load_workbook("out.xlsx").active
    [validation] = sheet.data_validations.dataValidation
    assert sheet["D1"].value == "label" and "D13" in validation.sqref
    assert validation.formula1 == '"official,affiliate,unrelated"'
    assert sheet.freeze_panes == "C2"
    assert all(12 <= column.width <= 71 for column in sheet.column_dimensions.values())


def test_only_unambiguous_follower_counts_become_numbers(profiles):
    profiles.head(4).assign(followers=["64.0", "1.234", "2.5K", "inf"]).to_csv("in.csv", index=False)
    for _ in range(2):
        assert run_link() == 0
        assert set(read_sheet()["followers"]) == {64, "1.234", "2.5K", "inf"}
    assert sorted(os.listdir()) == ["in.csv", "out.xlsx"]


def test_csv_keeps_the_input_order_and_every_column(profiles):
    assert run_link(out="out.csv") == 0
    rows = pd.read_csv("out.csv", dtype=str, keep_default_na=False)
    assert rows[list(profiles)].to_numpy().tolist() == profiles.astype(str).to_numpy().tolist()


def test_text_round_trips():
    texts = ["=1+1", "{=1+1}", "+1", "'=quoted", "'tis", "https://example.org", "007", "1234567890123456789"]
    texts += ["1e5", "2020-01-02", "TRUE", "#N/A", "a\x1b\x01\r\nb\u202e\uffff", "<r>&</r>", "😀" * 16_383]
    expected = pd.DataFrame({"organization": "@Home", "handle": [f"-h{i}" for i in range(len(texts))]})
    expected = expected.assign(display_name=texts, **{"=extra": texts})
    expected["posts"] = [[text[:100], "\ud83d"] for text in texts]
    output.write_output(expected, Path("in.csv"))
    expected = read_profiles("in.csv")[list(expected)].set_index("handle")
    for _ in range(2):
        assert run_link() == 0
        book = openpyxl.load_workbook("out.xlsx")
        assert {(cell.data_type, cell.hyperlink) for cell in book.active["C"]} == {("s", None)}
        assert "=1+1" in read_sheet()["display_name"].tolist()
        book.save("out.xlsx")
        actual = read_profiles("out.xlsx").set_index("handle")
        assert actual[list(expected)].to_dict() == expected.to_dict()
    assert sorted(os.listdir()) == ["in.csv", "out.xlsx"]


def test_labels_columns_and_rows_survive_reruns(profiles):
    run_link()
    handle = read_sheet()["handle"][3]
    edit_sheet(3, label="Official", comment="007", later=None)
    edit_sheet(12, organization="Acme", handle="added", label="unrelated")
    for _ in range(2):
        assert run_link() == 0
        assert get_corrections() == {handle: "official", "added": "unrelated"}
        assert read_sheet().set_index("handle")["comment"].dropna().to_dict() == {handle: "007"}
        assert "later" in read_sheet()
    profiles[profiles["handle"] != handle].to_csv("in.csv", index=False)
    assert run_link() == 0
    assert get_corrections() == {handle: "official", "added": "unrelated"}
    assert set(read_sheet()["lookalike"].map(type)) == {bool}


def test_workbook_is_read_as_corrections_and_as_profiles():
    run_link()
    before = read_sheet()
    assert run_link(source="out.xlsx", out="again.xlsx") == 0
    rows = read_sheet("again.xlsx")
    assert rows.set_index("handle").to_dict() == before.set_index("handle").to_dict()
    edit_sheet(0, label="affiliate")
    assert run_link("--corrections", "out.xlsx", out="corrected.xlsx") == 0
    assert get_corrections("corrected.xlsx") == {before["handle"][0]: "affiliate"}


def test_duplicates_of_an_account_keep_their_own_cells(profiles):
    duplicates = profiles.assign(organization=profiles["organization"][0], handle="same", number=range(12))
    duplicates.to_csv("in.csv", index=False)
    run_link()
    expected = read_sheet()["number"][0]
    edit_sheet(0, comment="checked")
    assert run_link() == 0
    assert read_sheet().dropna(subset="comment")["number"].tolist() == [expected]
    assert sorted(os.listdir()) == ["in.csv", "out.xlsx"]


@pytest.mark.parametrize("annotation", ["sheet", "formula", "comment", "color"])
def test_content_outside_the_table_values_is_backed_up(annotation):
    run_link()
    book = openpyxl.load_workbook("out.xlsx")
    match annotation:
        case "sheet":
            book.create_sheet("Notes")["A1"] = "call them"
        case "formula":
            book.active["D2"] = '=IF(F2>2,"official","")'
        case "comment":
            book.active["A2"].comment = Comment("call them", "")
        case "color":
            book.active["A2"].fill = PatternFill("solid", "FFFF00")
    book.save("out.xlsx")
    expected = Path("out.xlsx").read_bytes()
    assert run_link() == 0
    assert Path("out.backup-1.xlsx").read_bytes() == expected


@pytest.mark.parametrize("path", ["out.xlsx", "out.csv"])
def test_output_without_rows_can_be_updated(path, linker):
    output.write_output(linker.classify(read_profiles("in.csv")).head(0), Path(path))
    assert run_link(out=path) == 0
    assert len(read_profiles(path)) == 12


def test_empty_required_column_is_kept(profiles):
    profiles.assign(display_name="").to_csv("in.csv", index=False)
    assert run_link() == 0
    assert len(read_profiles("out.xlsx")) == 12


@pytest.mark.parametrize(
    ("cells", "max_row_count", "message"),
    [
        ({"description": "😀" * 16_384}, 12, "'description' cell of"),
        ({"posts": json.dumps(["a" * 2000] * 20)}, 12, "'posts' cell of"),
        ({}, 11, "holds 11 rows, not 12"),
    ],
    ids=["description", "posts", "rows"],
)
def test_input_past_a_limit_is_refused_early(cells, max_row_count, message, profiles, monkeypatch, capsys):
    run_link()
    expected = Path("out.xlsx").read_bytes()
    profiles.assign(**cells).to_csv("in.csv", index=False)
    monkeypatch.setattr(workbook, "MAX_ROW_COUNT", max_row_count)
    monkeypatch.setattr(ProfileLinker, "pretrained", lambda: pytest.fail("The linker was loaded."))
    assert run_link() == 1
    assert message in capsys.readouterr().err
    with pytest.raises(ValueError, match=message):  # Search results are checked when they are written.
        output.write_output(read_profiles("in.csv"), Path("out.xlsx"))
    assert Path("out.xlsx").read_bytes() == expected
