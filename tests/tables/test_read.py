import csv
import gzip
import io
import json
from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sociolab.recsys.inputs import LINK_SCHEMA, RATING_SCHEMA, convert_dates_to_seconds
from sociolab.tables import TableSchema, delimited, formats, read_table
from sociolab.tables.values import parse_timestamps

PROFILE_ALIASES = {"organization": ["company"], "handle": [], "name": [], "posts": []}
ROWS = [["007", "10", 4.5], ["7", "10", 3.0], ["7", "11", -0.5]]
CLEAN = "user,item,rating\n007,10,4.5\n7,10,3\n7,11,-0.5\n"
BODY = CLEAN.partition("\n")[2]


@pytest.fixture
def write_file(tmp_path):
    def write(content):
        (tmp_path / "data").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "data"

    return write


def read_text_ids(path, schema, columns=None, **options):
    table = read_table(path, replace(schema, overrides=columns, **options))
    return table.astype(dict.fromkeys(schema.id_columns, str))


def read_ratings(path, **options):
    return read_text_ids(path, RATING_SCHEMA, **options)


def read_links(path, **options):
    return read_text_ids(path, LINK_SCHEMA, **options)


def read_profiles(path):
    return read_table(path, TableSchema(PROFILE_ALIASES, ["organization", "handle", "name"], max_rows=100))


TITLES = [
    "",
    "All ratings by our users\n",
    "\nExported on 3 March, 2024\n\n",
    "# 3 ratings\n% by 2 users\n",
    "sep=;\n",
]


@pytest.mark.parametrize("separator", [",", ", ", ";", "\t", "|", "::", " ", "   "])
@pytest.mark.parametrize("content", [CLEAN, BODY], ids=["header", "bare"])
def test_separators_titles_and_decimal_commas(write_file, separator, content):
    content = content.replace(",", separator)
    for title in TITLES:
        for variant in {content, content if "," in separator else content.replace(".", ",")}:
            table = read_ratings(write_file(title + variant))
            assert table.values.tolist() == ROWS
            assert table.index[-1] == (title + content).count("\n")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n,,,,\n \n"),
        BODY.replace("\n", ",\n"),
        CLEAN.rstrip(),
        "User item ratings\n" + BODY,
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        gzip.compress(CLEAN.encode()),
        ',Stars,Title,movieId,USER ID\n0,"4,5","A, ""B""",10,007\n1,3,"C\nD",10,7\n2,−0.5,,11,7\n',
        '"user" "item" "rating"\n"007" "10" 4.5\n"7" "10" 3\n"7" "11" -0.5\n',
        "# user item rating\n" + BODY.replace(",", " "),
        "user,item,rating\n007,10.0,4.5\nuser,item,rating\n7,10.0,3\n7,11.0,-0.5\n",
        "007::10::4.5::978300760\n7::10::3::978300761\n7::11::-0.5::978300762\n",
        "user,wine,rating\n" + BODY,
        "rating_id,user,title,movie_id,stars\n1,007,A,10,4.5\n2,7,A,10,3\n3,7,A,11,-0.5\n",
        "007,10,978300760,4.5\n7,10,978300761,3\n7,11,978300762,-0.5\n",
    ],
)
def test_equivalent_files_give_same_ratings(write_file, content):
    assert read_ratings(write_file(content))[["user", "item", "rating"]].values.tolist() == ROWS


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *(
            (name, "cp1252")
            for name in ["José", "São João", "Søren", "Müller’s – €5", "ÉCOLE", "Ærø", "Niño"]
        ),
        *((name, "cp1252") for name in ["Hélène", "Crème brûlée", "Città", "Peña", "Bjørn", "Håkan", "Þór"]),
        ("Wałęsa", "cp1250"),
        ("Şükrü Yıldız", "cp1254"),
        ("삼성전자", "cp949"),
        ("Газпром нефть", "cp1251"),
        ("トヨタ自動車", "cp932"),
        ("中国银行官方", "gbk"),
        ("é", "utf-8"),
    ],
)
def test_encoding_is_detected_after_ascii_prefix(write_file, monkeypatch, name, encoding):
    monkeypatch.setattr(formats, "BLOCK_SIZE", 128)
    content = CLEAN + BODY * 20 + f"{name},1,2\n"
    assert read_ratings(write_file(content.encode(encoding)))["user"].iloc[-1] == name


def test_typed_formats_give_integer_ids(tmp_path):
    frame = pd.DataFrame({"userId": ["007", "7"], "movieId": [7.0, 1e15], "rating": [4.5, 3]})
    frame["date"] = pd.to_datetime(["1970-01-02", "1970-01-03"])
    frame.to_parquet(tmp_path / "r.parquet")
    with pd.ExcelWriter(tmp_path / "r.xlsx") as workbook:
        pd.DataFrame({"About": ["these data"]}).to_excel(workbook, sheet_name="Notes")
        frame.to_excel(workbook, sheet_name="Data", startrow=2, startcol=1)
    for name, lines in [("r.parquet", [1, 2]), ("r.xlsx", [4, 5])]:
        table = read_ratings(tmp_path / name)
        assert table.values.tolist() == [
            ["007", "7", 4.5, frame["date"][0]],
            ["7", str(10**15), 3, frame["date"][1]],
        ]
        assert table.index.tolist() == lines
    with pytest.raises(ValueError, match="more than 1 rows"):
        read_ratings(tmp_path / "r.parquet", max_rows=1)


def test_lists_of_posts_become_json(write_file, tmp_path):
    records = [{"company": "A", "handle": "a", "name": None}, {"handle": "b", "posts": ["x\ny", "é"]}]
    pd.DataFrame(records).to_parquet(tmp_path / "p.parquet")
    for path in (tmp_path / "p.parquet", write_file("\n\n".join(map(json.dumps, records)))):
        assert read_profiles(path).values.tolist() == [["A", "a", "", ""], ["", "b", "", '["x\\ny","é"]']]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "\n7,12,good\n", "data, line 6: the rating 'good' is not a number"),
        (CLEAN + "7,12,3,5\n", "line 5: it has 4 cells"),
        ("7,1\n" + BODY, "line 1: it has 2 cells"),
        ("1,1,4,5\n1,2,3\n2,1,2,5\n", "no header was recognized, and the rating could be"),
        ("user item rating date\n1 2 3 2024-01-01\n1 4 2024-01-01\n", "line 3: it has 3 cells"),
        (CLEAN + "The end\n", "line 5: it has 1 cell"),
        (CLEAN + '"7,12,3\n7,13,3\n', "line 5: a cell opens a quote"),
        ('user,item,rating\n1,1,"1,234"\n', "line 2: the rating '1,234' could have a decimal or a thousands"),
        ("user,item,stars,score\n1,2,3,4\n", r"any of \['stars', 'score'\].*--rating-column rating="),
        (CLEAN + "NA,12,3\n", "line 5: the user 'NA' is missing"),
        (CLEAN + "7,#REF!,3\n", "line 5: the item '#REF!' is missing"),
        (CLEAN + "1.23457E+17,12,3\n", "line 5: the user .* is missing or rounded"),
        ("user,user_id,item\nAnn,1,2\n", "the user could be any of"),
        ("user,item,grade\n1,2,3\n", "'grade' might hold it"),
        ("who,what,rating\n1,2,3\n", "no column 'user' among 'who'"),
        ("a,b,c\n1,2,3\n4,5,6\n", "no column 'user'"),
        ('{"user": 1, "item": 2}\n{"user"\n', "line 2: it is not a JSON object"),
        ("Exported March 2024\n1 2 3\n4 5 6\n", "among 'Exported'"),
        ("user,item,rating\n", "no rows"),
        ("\n\n", "empty"),
        ("", "empty"),
        ("1\n2\n", "needs the columns user, item"),
        (gzip.compress(CLEAN.encode())[:-10], "damaged"),
        (b"PAR1 cut short", "damaged"),
        (b"PK\x03\x04 cut short", "damaged"),
        (bytes(range(256)), "not a t"),
    ],
)
def test_invalid_file_error_names_cause(write_file, content, message):
    with pytest.raises(ValueError, match=message):
        read_ratings(write_file(content))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("1,000|12|1,234,567", "1000|12|1234567"),
        ("1,000|1\xa0200|1200|7.00", "1000|1200|1200|7"),
        ("1.200000e+03|7.0E+00|007", "1200|7|007"),
        ("1.000|1000.000", "1|1000"),
        ("1.000|1.5|NA", "1.000|1.5|NA"),
    ],
)
def test_number_format_is_removed_only_from_integer_ids(write_file, monkeypatch, cells, expected):
    monkeypatch.setattr(delimited, "BLOCK_SIZE", 16)
    path = write_file("user;item\n" + "".join(f"{user};1\n" for user in cells.split("|")))
    assert read_ratings(path)["user"].tolist() == expected.split("|")


def test_two_columns_of_links_may_have_any_headings(write_file):
    assert read_links(write_file("ego,alter\n1,2\n3,4\n")).values.tolist() == [["1", "2"], ["3", "4"]]
    assert read_links(write_file("Ann,7\n")).values.tolist() == [["Ann", "7"]]


def test_column_overrides_resolve_ambiguity(write_file):
    assert read_ratings(write_file("1,2,9,4\n"), columns={"rating": "3"}).values.tolist() == [["1", "2", 4]]
    path = write_file("item,user,stars,score\n1,2,3,4\n")
    swapped = {"user": "item", "item": "user", "rating": "Score"}
    assert read_ratings(path, columns=swapped).values.tolist() == [["1", "2", 4]]
    assert list(read_ratings(path, columns={"rating": None})) == ["user", "item"]
    for columns, message in [
        ({"rating": 4}, "no position 4"),
        ({"stars": 2}, "Unknown column"),
        ({"rating": "x"}, "'x'"),
    ]:
        with pytest.raises(ValueError, match=message):
            read_ratings(path, columns=columns)


def test_negative_weights_are_read_or_rejected(write_file):
    for content in [
        "a b -1\nb c 1\n",
        "a b 978300760 -1\nb c 978300761 1\n",
        "a b {'since': 3, 'weight': -1, 'kind': 'x'}\nb c {}\n",
        "trust,source,target\n-1,a,b\n1,b,c",
    ]:
        assert read_links(write_file(content))[["user", "friend", "weight"]].values.tolist() == [
            ["a", "b", -1],
            ["b", "c", 1],
        ]
    assert read_links(write_file("source,target,trust\na,b,TRUE\nb,c,false\n"))["weight"].tolist() == [1, 0]
    with pytest.raises(ValueError, match="column 'kind' holds a status"):
        read_links(write_file("source,target,kind\na,b,trust\nb,c,Distrust\n"))
    path = write_file("source,target,polarity\n" + "a,b,1\n" * 2000 + "b,c,-1\n")
    with pytest.raises(ValueError, match="column 'polarity' holds negative numbers"):
        read_links(path)
    assert len(read_links(path, columns={"weight": None})) == 2001


def test_names_with_spaces_need_no_header(write_file):
    assert read_links(write_file("Ann B Lee,Bo O'Ray\nCy,D'Arcy E\n")).values.tolist() == [
        ["Ann B Lee", "Bo O'Ray"],
        ["Cy", "D'Arcy E"],
    ]
    assert len(read_profiles(write_file("Acme,acme,Acme Inc\nAcme,fan,A fan\n"))) == 2
    with pytest.raises(ValueError, match="no header"):
        read_profiles(write_file("Acme,acme,Acme Inc,Hello\n"))


@pytest.mark.parametrize(
    ("dates", "days"),
    [
        ("1970-01-02;1970-02-01T00:00:00Z", [1, 31]),
        ("1 728 000;2 678 400", [20, 31]),
        ("1970/01/02;1970/02/01", [1, 31]),
        ("02/01/1970;13/01/1970", [1, 12]),
        ("01/02/1970;01/13/1970", [1, 12]),
        ("01/02/1970;02/01/1970", "day or the month first"),
        ("1970-01-02;", "missing"),
        ("1970-01-02;soon", "'soon' is not a date"),
    ],
)
def test_dates_are_parsed_or_rejected_with_reason(write_file, dates, days):
    table = read_ratings(
        write_file("user,item,date\n" + "".join(f"1,2,{date}\n" for date in dates.split(";")))
    )
    if isinstance(days, str):
        with pytest.raises(ValueError, match=days):
            parse_timestamps(table["timestamp"])
    else:
        assert (convert_dates_to_seconds(parse_timestamps(table["timestamp"])) / 86400).tolist() == days


def test_row_limit_is_checked_before_parsing(write_file, monkeypatch):
    assert len(read_ratings(write_file(CLEAN), max_rows=3)) == 3
    with pytest.raises(ValueError, match="more than 2 rows"):
        read_ratings(write_file(CLEAN), max_rows=2)
    monkeypatch.delattr(formats, "read_delimited")
    with pytest.raises(ValueError, match="more than 100 rows"):
        read_ratings(write_file(gzip.compress(BODY.encode() * 100)), max_rows=100)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(
        st.lists(st.text("ab é,;\t\"'\n", max_size=6).map("x{}y".format), min_size=3, max_size=3), min_size=1
    ),
    st.sampled_from(",;\t"),
)
def test_csv_round_trip_preserves_text_and_line_numbers(tmp_path_factory, rows, separator):
    content = io.StringIO()
    lines = []
    writer = csv.writer(content, delimiter=separator, lineterminator="\n")
    for row in [["company", "handle", "name"], *rows]:
        lines.append(content.getvalue().count("\n") + 1)
        writer.writerow(row)
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(content.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_SIZE", 40)
        table = read_profiles(path)
    assert table.values.tolist() == rows
    assert table.index.tolist() == lines[1:]
