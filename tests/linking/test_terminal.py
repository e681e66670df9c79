import pandas as pd
import pytest

from sociolab.cli.terminal import print_profiles, print_summary
from sociolab.export import escape_control_characters


def make_rows(**columns):
    defaults = {"organization": "Acme", "display_name": "", "predicted": "unrelated", "probability": 0.5}
    defaults |= {"impostor_risk": 0.0, "decided_by": "model"}
    return pd.DataFrame(defaults | {"kind": "", "lookalike": False, "reasons": ""} | columns)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\x1b]0;title\x07", r"\x1b]0;title\x07"),
        ("\x9b2J\x08", r"\x9b2J\x08"),
        ("a\u202eb\u2066c\u200bd", r"a\u202eb\u2066c\u200bd"),
        ("one\r\ntwo\u2028three", "one two three"),
        ("Nestlé 日本 می\u200cشود 👩\u200d🔬", "Nestlé 日本 می\u200cشود 👩\u200d🔬"),
    ],
)
def test_control_characters_are_escaped_and_joiners_kept(text, expected):
    assert escape_control_characters(text) == expected


@pytest.mark.parametrize("column", ["organization", "handle", "address", "display_name", "reasons", "note"])
def test_cells_escape_controls_and_markup(column, capsys):
    print_profiles(make_rows(**{"handle": ["acme"], column: ["\x1b[2J\u202e[red]:smile:[/]"]}))
    assert r"\x1b[2J\u202e[red]:smile:[/]" in capsys.readouterr().out


def test_official_profiles_come_first_and_lookalikes_are_marked(capsys):
    print_profiles(
        make_rows(
            handle=["acrne", "acmeuk", "acme"],
            predicted=["unrelated", "affiliate", "official"],
            kind=["", "region", ""],
            lookalike=[True, False, False],
        )
    )
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines() if "0.50" in line]
    assert lines == [
        "acme official 0.50",
        "acmeuk affiliate 0.50 | region",
        "acrne unrelated 0.50 similar name, worth a look",
    ]


def test_likely_impostors_are_marked_counted_and_first_among_unrelated_profiles(capsys):
    rows = make_rows(handle=["other", "acrne"], impostor_risk=[0.49, 0.5], probability=[0.9, 0.6])
    print_profiles(rows)
    print_summary(rows)
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines() if "unrelated" in line]
    assert lines == [
        "acrne unrelated 0.60 | LIKELY IMPOSTOR",
        "other unrelated 0.90",
        "0 official, 0 affiliate, 2 unrelated. Likely impostors: 1.",
    ]


def test_long_table_is_truncated_with_notice(capsys):
    print_profiles(make_rows(handle=[f"acme{number}" for number in range(201)]))
    out = capsys.readouterr().out
    assert out.count("unrelated") == 200 and "first 200 of 201 rows" in out


def test_no_rows_print_nothing(capsys):
    print_profiles(make_rows(handle=["acme"]).head(0))
    assert capsys.readouterr().out == ""
