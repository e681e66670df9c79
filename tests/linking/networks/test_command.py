"""``sociolab link`` from its arguments to its output, with the real classifier and the local services."""

import argparse
import csv
import json
import subprocess
import sys

import pytest

from sociolab import cli, linking
from sociolab.cli import link as command
from sociolab.linking import networks, output

FIELDS = ["organization", "handle", "display_name", "description", "posts", "label"]
UNSAFE_TEXT = "=1+1 \x1b[2J\u202e[red]"


def make_family(name):
    """An invented organization's candidates."""
    key = name.lower()
    return [
        (name, key, name, f"The official account of {name}.", f"News from {name}", "official"),
        (name, f"{key}uk", f"{name} UK", f"{name} in the United Kingdom.", f"{name} in London", "affiliate"),
        (name, f"{key}jobs", f"{name} Careers", f"Work at {name}.", f"{name} is hiring", "affiliate"),
        (name, f"sam_{key[:3]}88", "Sam", "Dad, runner, coffee.", "my cat is asleep", "unrelated"),
        (name, f"{key[:3]}bakes", "Corner Bakery", "Bread and cakes.", "fresh buns today", "unrelated"),
    ]


def write_rows(path, rows, header=FIELDS):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def read_rows(path):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def run_link(*arguments):
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    return command.run(parser.parse_args(map(str, arguments)))


@pytest.fixture
def labelled(tmp_path):
    names = [
        start + end
        for start in ("Bel", "Cor", "Dun", "Fal", "Gar", "Hol")
        for end in ("vex", "mira", "tano", "quist")
    ]
    return write_rows(tmp_path / "labelled.csv", [row for name in names for row in make_family(name)])


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.csv"


@pytest.fixture
def zentrix(services):
    for _, handle, name, bio, post, _ in make_family("Zentrix"):
        services.add_account(handle, name, bio, [post])
    return [row[-1] for row in make_family("Zentrix")]


class TestClassification:
    @pytest.mark.parametrize("name", networks.NETWORKS)
    def test_search_writes_classified_profiles(self, name, zentrix, services, labelled, out, capsys):
        services.articles["Zentrix"] = "Zentrix makes anvils."
        assert run_link("Zentrix", "--network", name, "--train", labelled, "--out", out) == 0
        rows, printed = read_rows(out), capsys.readouterr()
        assert [row["predicted"] for row in rows] == zentrix
        assert json.loads(rows[0]["posts"]) == ["News from Zentrix"]
        assert rows[0]["reference"] == "Zentrix makes anvils." and "Wikipedia" in rows[0]["reference_credit"]
        assert all(row["address"] in printed.out for row in rows)
        assert "From Wikipedia" in printed.out and "1 official, 2 affiliate, 2 unrelated." in printed.out
        assert "s3cr3t" not in f"{printed} {rows}"

    def test_saved_results_are_classified_alike_offline(self, zentrix, services, labelled, out, tmp_path):
        run_link("Zentrix", "--description", "Makes anvils.", "--train", labelled, "--out", out)
        assert not services.find_calls("duckduckgo|wikipedia")
        services.calls.clear()
        run_link("--profiles", out, "--train", labelled, "--out", tmp_path / "again.csv")
        first, again = read_rows(out), read_rows(tmp_path / "again.csv")
        for column in ("handle", "posts", "reference", "predicted"):
            assert [row[column] for row in again] == [row[column] for row in first]
        assert not services.calls

    def test_own_rows_with_own_column_names_match_the_library(self, labelled, out, tmp_path):
        header = [field.replace("handle", "login") for field in FIELDS[:-1]]
        mine = write_rows(
            tmp_path / "mine.csv",
            [row[:-1] for row in make_family("Zentrix") + make_family("Nestlé")],
            header,
        )
        run_link("--profiles", mine, "--column", "handle=login", "--train", labelled, "--out", out)
        training = linking.read_profiles(labelled)
        linker = linking.ProfileLinker().fit(training, training["label"])
        expected = linker.classify(linking.read_profiles(mine, {"handle": "login"}))
        assert [row["predicted"] for row in read_rows(out)] == list(expected["predicted"])
        assert [float(row["probability"]) for row in read_rows(out)] == pytest.approx(
            list(expected["probability"])
        )

    def test_extra_columns_are_kept_and_corrections_applied(self, labelled, out, tmp_path, monkeypatch):
        monkeypatch.setattr(output, "BLOCK_ROW_COUNT", 2)
        rows = [(*row[:-1], f"00{i}") for i, row in enumerate(make_family("Zentrix"))]
        mine = write_rows(tmp_path / "mine.csv", rows, [*FIELDS[:-1], "CRM id"])
        run_link("--profiles", mine, "--train", labelled, "--out", out)
        first = read_rows(out)
        assert [row["CRM id"] for row in first] == [row[-1] for row in rows]
        checked = [[*row.values(), "unrelated" if row["handle"] == "zentrixjobs" else ""] for row in first]
        corrections = write_rows(tmp_path / "checked.csv", checked, [*first[0], "label"])
        run_link("--profiles", mine, "--train", labelled, "--corrections", corrections, "--out", out)
        again = read_rows(out)[2]
        assert first[2]["predicted"] == "affiliate"
        assert (again["predicted"], again["decided_by"]) == ("unrelated", "correction")

    def test_unsafe_text_is_escaped_and_failed_profile_is_kept(
        self, zentrix, services, labelled, out, capsys
    ):
        key = services.add_account("prank", UNSAFE_TEXT, UNSAFE_TEXT)
        services.override_response(f"/{key}/statuses", 403, {"error": UNSAFE_TEXT})
        services.abstracts["Zentrix"] = UNSAFE_TEXT
        instance = f"{services.url}/mastodon/"
        run_link(
            "Zentrix", "--network", "mastodon", "--base-url", instance, "--train", labelled, "--out", out
        )
        rows, printed = read_rows(out), capsys.readouterr()
        assert len(rows) == 6 and rows[-1]["note"].startswith("incomplete")
        assert [rows[-1][column] for column in ("display_name", "description", "reference")] == [
            f"'{UNSAFE_TEXT}"
        ] * 3
        assert (
            not {"\x1b", "\u202e"} & set(printed.out + printed.err) and r"\x1b[2J\u202e[red]" in printed.out
        )

    @pytest.mark.parametrize(("heading", "expected"), [("Zentrix", "zentrix.com"), ("Zentrix (film)", "")])
    def test_official_site_becomes_organization_domain(
        self, heading, expected, zentrix, services, labelled, out, capsys
    ):
        services.abstracts["Zentrix"] = "Zentrix makes anvils."
        site = {"Text": "Official site", "FirstURL": "https://www.zentrix.com/"}
        services.instant_answer = {"Heading": heading, "Entity": "company", "Results": [site]}
        run_link("Zentrix", "--train", labelled, "--out", out)
        assert {row.get("organization_domains", "") for row in read_rows(out)} == {expected}
        assert ("Official site: zentrix.com" in capsys.readouterr().out) == bool(expected)

    def test_no_results(self, labelled, out, capsys):
        assert run_link("Nobody", "--train", labelled, "--out", out) == 0
        assert "No profiles were found." in capsys.readouterr().out
        assert read_rows(out) == [] and "predicted" in out.read_text()

    def test_failed_search_leaves_output_unchanged(self, services, labelled, out):
        earlier = write_rows(out, make_family("Zentrix")).read_bytes()
        services.override_response("search", 401)
        with pytest.raises(OSError, match="401"):
            run_link("Zentrix", "--train", labelled, "--out", out)
        assert out.read_bytes() == earlier

    def test_training_rows_without_labels_stop_the_run_before_any_call(self, services, tmp_path):
        bare = write_rows(tmp_path / "bare.csv", [row[:-1] for row in make_family("Zentrix")], FIELDS[:-1])
        with pytest.raises(ValueError, match="no label column"):
            run_link("Zentrix", "--network", "x", "--train", bare)
        assert not services.calls


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--profiles", "mine.csv", "--network", "x"], "--network is for searching"),
        (["--profiles", "mine.csv", "--out", "./mine.csv"], "would overwrite"),
        (["Acme", "--out", "labelled.csv"], "would overwrite"),
        (["Acme", "--out", "out.xls"], "must name a .csv or .xlsx file"),
        (["Acme", "--out", "missing/out.csv"], "does not exist"),
        (["Acme", "--column", "handle=login"], "needs --profiles"),
        (["Acme", "--limit", "0"], "from 1 to 200"),
        (["Acme", "--network", "x"], "set the environment variable X_USER_TOKEN"),
        ([" "], "name is empty"),
    ],
)
def test_bad_arguments_are_refused_before_any_work(arguments, message, services, labelled, monkeypatch):
    monkeypatch.chdir(labelled.parent)
    monkeypatch.delenv("X_USER_TOKEN")
    write_rows(labelled.parent / "mine.csv", make_family("Zentrix"))
    with pytest.raises(ValueError, match=message):
        run_link(*arguments, "--train", labelled)
    assert not services.calls


@pytest.mark.parametrize(
    "arguments", [[], ["Acme", "--profiles", "a.csv"], ["--profiles", "a.csv", "--column", "b"]]
)
def test_usage_errors(arguments):
    with pytest.raises(SystemExit, match="2"):
        run_link(*arguments)


def test_cli_error_escapes_control_characters(tmp_path, capsys):
    assert cli.main(["link", "--profiles", str(write_rows(tmp_path / "\x1b[2J.csv", []))]) == 1
    error = capsys.readouterr().err
    assert "\x1b" not in error and r"\x1b[2J.csv" in error


def test_registered_network_is_a_choice(zentrix, labelled, out, monkeypatch):
    monkeypatch.setitem(networks.NETWORKS, "custom", networks.Bluesky)
    assert run_link("Zentrix", "--network", "custom", "--train", labelled, "--out", out) == 0
    assert len(read_rows(out)) == len(zentrix)


def test_help_loads_no_heavy_library():
    script = (
        "import atexit, sys; from sociolab import cli; atexit.register(lambda: print(*sys.modules));"
        "cli.main(['link', '--help'])"
    )
    words = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "--train" in words and not {"numpy", "pandas", "requests", "rich", "sklearn"} & set(words)
