"""Labels in the files of ``sociolab link``, and the round trip through ``--out``."""

import os
from pathlib import Path

import pandas as pd
import pytest

from sociolab import cli
from sociolab.linking import ProfileLinker, output, read_profiles


@pytest.fixture(autouse=True)
def working_directory(linker, unseen, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ProfileLinker, "pretrained", lambda: linker)
    rows = unseen[["organization", "handle", "display_name", "description"]].head(12)
    rows.assign(owner="").to_csv("in.csv", index=False)


def run_link(*arguments):
    return cli.main(["link", "--profiles", "in.csv", "--out", "out.csv", *arguments])


def read_csv(path="out.csv"):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def edit_csv(path, row, **cells):
    rows = read_csv(path)
    for column, value in cells.items():
        rows.loc[row, column] = value
    rows.to_csv(path, index=False)


def get_corrected_rows():
    return read_csv().query("decided_by == 'correction'")["predicted"].to_dict()


def test_predictions_never_become_labels():
    assert run_link() == 0
    expected = Path("out.csv").read_bytes()
    assert run_link() == 0
    assert Path("out.csv").read_bytes() == expected
    Path("out.csv").replace("in.csv")
    assert run_link() == 0
    pd.testing.assert_frame_equal(read_csv(), read_csv("in.csv"), check_like=True)
    assert get_corrected_rows() == {} and sorted(os.listdir()) == ["in.csv", "out.csv"]


@pytest.mark.parametrize("separator", [",", ";"])
def test_labels_columns_and_cells_survive_sorting_and_reruns(separator):
    run_link()
    before = read_csv()
    edit_csv("out.csv", 3, Label="Official", comment="=checked", owner="007")
    read_csv()[::-1].to_csv("out.csv", index=False, sep=separator)
    for _ in range(2):
        assert run_link() == 0
        after = read_csv()
        assert get_corrected_rows() == {3: "official"}
        assert after.loc[3, ["label", "comment", "owner"]].tolist() == ["official", "'=checked", "007"]
        assert after["probability"].drop(3).equals(before["probability"].drop(3))
    assert sorted(os.listdir()) == ["in.csv", "out.csv"]


def test_added_rows_and_labelled_rows_that_left_the_input_survive():
    run_link()
    edit_csv("out.csv", 11, label="official")
    edit_csv("out.csv", 12, organization="Acme", handle="added")
    read_csv("in.csv").head(11).to_csv("in.csv", index=False)
    for _ in range(2):
        assert run_link() == 0
        assert get_corrected_rows() == {11: "official"}
        assert read_csv()["handle"][12:].tolist() == ["added"]


@pytest.mark.parametrize("column", ["description", "predicted"])
def test_edit_that_cannot_be_merged_is_backed_up(column, capsys):
    run_link()
    edit_csv("out.csv", 0, **{column: "edited"})
    expected = Path("out.csv").read_bytes()
    assert run_link() == 0
    assert Path("out.backup-1.csv").read_bytes() == expected
    assert "out.backup-1.csv" in capsys.readouterr().out


def test_edit_during_the_run_is_backed_up(linker, monkeypatch):
    run_link()
    monkeypatch.setattr(ProfileLinker, "pretrained", lambda: edit_csv("out.csv", 0, comment="late") or linker)
    assert run_link() == 0
    assert read_csv("out.backup-1.csv")["comment"][0] == "late"


def test_note_in_a_column_without_a_heading_survives():
    run_link()
    rows = read_csv()
    rows.loc[2, ""] = "call them"
    rows.to_csv("out.csv", index=False)
    run_link()
    assert any("call them" in path.read_text("utf-8") for path in Path().glob("out*.csv"))


def test_label_can_be_changed_in_the_input_or_in_the_output():
    for path, label in [("in.csv", "official"), ("in.csv", "unrelated"), ("out.csv", "affiliate")]:
        edit_csv(path, 2, label=label)
        for _ in range(2):
            assert run_link() == 0
            assert get_corrected_rows() == {2: label}
    edit_csv("in.csv", 2, label="")
    edit_csv("out.csv", 2, label="")
    run_link()
    assert get_corrected_rows() == {}


def test_corrections_report_unmatched_rows_and_conflicts(capsys):
    read_csv("in.csv").loc[[5, 6]].assign(label="official").to_csv("checked.csv", index=False)
    edit_csv("checked.csv", 1, handle="typo")
    assert run_link("--corrections", "checked.csv") == 0
    assert get_corrected_rows() == {5: "official"}
    assert "1 of 2 labels in --corrections match no profile, such as 'typo'" in capsys.readouterr().err
    edit_csv("out.csv", 5, label="unrelated")
    assert run_link("--corrections", "checked.csv") == 1
    assert "official in --corrections but unrelated in --out" in capsys.readouterr().err


def test_training_label_decides_its_row_on_the_same_network_only(simulated):
    training = pd.concat(
        [simulated.drop(columns="posts"), read_csv("in.csv").loc[[4]].assign(label="official")]
    )
    training.to_csv("train.csv", index=False)
    assert run_link("--train", "train.csv") == 0
    assert get_corrected_rows() == {4: "official"}
    Path("out.csv").unlink()
    read_csv("in.csv").assign(network="bluesky").to_csv("in.csv", index=False)
    assert run_link("--train", "train.csv") == 0
    assert get_corrected_rows() == {}


@pytest.mark.parametrize("content", ["my notes", "organization,handle,display_name,label\nA,a,A,oficial\n"])
def test_unreadable_output_is_refused_and_unchanged(content, capsys):
    Path("out.csv").write_text(content)
    assert run_link() == 1
    assert Path("out.csv").read_text() == content
    assert "--out cannot be updated" in capsys.readouterr().err


@pytest.mark.skipif(os.name != "posix" or os.geteuid() == 0, reason="needs enforced file permissions")
@pytest.mark.parametrize("path", [".", "out.csv"])
def test_read_only_output_is_refused_before_any_input_is_read(path, capsys):
    Path("in.csv").write_text("")
    Path("out.csv").touch()
    Path(path).chmod(0o500)
    assert run_link() == 1
    assert "is not writable" in capsys.readouterr().err


def test_failed_write_leaves_the_output_unchanged(monkeypatch):
    def fail_after_first_block(rows):
        if rows.index[0] == 0:
            return rows.assign(posts="")
        raise OSError("No space left on device")

    run_link()
    expected = Path("out.csv").read_bytes()
    monkeypatch.setattr(output, "BLOCK_ROW_COUNT", 2)
    monkeypatch.setattr(output, "serialize_posts", fail_after_first_block)
    assert run_link() == 1
    assert Path("out.csv").read_bytes() == expected and sorted(os.listdir()) == ["in.csv", "out.csv"]


def test_formula_escaping_round_trips():
    texts = ["=1+1", "@acme fans", "-minus", "+plus", "'tis", "'=quoted", "''@twice", "-0.5", "'-0.5"]
    rows = pd.DataFrame({"organization": "@Home", "handle": [f"-h{i}" for i in range(len(texts))]})
    expected = rows.assign(display_name=texts, description=texts, **{"=extra": texts})
    output.write_output(expected.assign(posts=[[]] * len(texts)), Path("in.csv"))
    for _ in range(2):
        assert run_link() == 0
        assert read_csv()["description"][0] == "'=1+1"
        assert read_profiles("out.csv")[list(expected)].to_dict() == expected.to_dict()


def test_encoding_option_is_applied_and_the_columns_are_reported(capsys):
    Path("in.csv").write_text("org,handle,name,extra\nŁódź,lodz,Łódź,1\n", encoding="cp1250")
    for _ in range(2):
        assert run_link("--encoding", "cp1250") == 0
        assert read_csv()["organization"].tolist() == ["Łódź"]
    printed = capsys.readouterr().out
    assert "cp1250" in printed and "organization = 'org'" in printed and "unused: 'extra'" in printed
    assert sorted(os.listdir()) == ["in.csv", "out.csv"]
