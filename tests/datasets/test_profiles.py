"""The loaders' joins, on small files in the sources' formats."""

import json

import pandas as pd
import pytest

from sociolab import datasets
from sociolab.datasets import ownership, profiles


@pytest.fixture
def write_file(tmp_path, monkeypatch):
    directory = tmp_path / "data" / "labels"
    directory.mkdir(parents=True)
    monkeypatch.setattr(profiles, "PROJECT_DIRECTORY", tmp_path)
    for module in (profiles, ownership):
        monkeypatch.setattr(module, "fetch_file", lambda name: directory / name.split("/")[1])
    return lambda name, *lines: (directory / name).write_text("\n".join(lines))


def test_brands(write_file, monkeypatch):
    tweets = [("acme", "Acme", "2020", "old"), ("acme co", "ACME", "2021", "a &amp; b")]
    tweets += [("acme", handle, "2020", "hi") for handle in ("fan", "maybe", "nameless", "absent")]
    workbook = pd.DataFrame(tweets, columns=["inferred company", "username", "date", "content"])
    monkeypatch.setattr(pd, "read_excel", lambda *_, **__: workbook)
    write_file(
        "username_data.csv", "username,name,description", "acme,Acme,Hi", "fan,NA,", "maybe,M,", "nameless,,"
    )
    write_file("brands_organizations.csv", "key,organization,group", "acme,Acme,G", "acme co,Acme,G")
    write_file("brands_accounts.csv", "organization,handle,label", "Acme,aCme,official", "Acme,maybe,unsure")
    assert sorted(datasets.load("brands").values.tolist()) == [
        ["Acme", "Acme", "Acme", "Hi", ["a & b", "old"], "", "G", "official"],
        ["Acme", "fan", "NA", "", ["hi"], "", "G", "unrelated"],
    ]


def test_agencies(write_file):
    contacts = [{"Name": "B", "Language": key, "Description": f"<p>{key}</p>"} for key in ("en", "es")]
    write_file("agency-contacts.json", json.dumps({"Contact": contacts}))
    write_file("US_Digital_Registry.csv", "Account Name,Short description", "Zero,", "One,Bio")
    write_file("agencies_organizations.csv", "organization,group,usagov_name", "Bureau,G,B")
    pairs = ("twitter,Bureau,0,zero,official", "facebook,Bureau,1,007,affiliate")
    write_file("agencies_pairs.csv", "network,organization,row,handle,label", *pairs)
    assert datasets.load("agencies-twitter")["display_name"].tolist() == ["Zero"]
    assert datasets.load("agencies-facebook").values.tolist() == [
        ["Bureau", "007", "One", "Bio", [], "en", "G", "affiliate"]
    ]


def test_media_pairs_each_account_with_the_four_nearest_names(write_file):
    names = ["Acme", "Acme 1", "Acme 22", "Acme 333", "Acme 4444", "Zzz", "Q42"]
    entry = {"description": "not available", "country": "Zembla", "followers": 5}
    entries = {f"handle{index}": entry | {"company_name": name} for index, name in enumerate(names)}
    write_file("newsmap_metadata.json", json.dumps(entries))
    media = datasets.load("media")
    rows = media[media["organization"] == "Acme"].sort_values("handle")
    assert rows["handle"].tolist() == [f"handle{index}" for index in range(5)]
    assert rows["label"].tolist() == ["", *["unrelated"] * 4]
    assert rows["is_owned"].tolist() == [True, *[False] * 4]
    assert len(media) == 30 and "followers" not in media and media["description"].eq("").all()


def test_canada_keeps_both_names_of_a_department_in_one_group(write_file):
    write_file(
        "sm.csv",
        "Account,Platform,Department,Language,URL,gc_orgID",
        "@Parks,X,Parks,English,https://x.com/parks?lang=en,1",
        "Parcs,x,Parcs,Français,https://x.com/parcs/,1",
        "Ports,X,Ports,Bilingual,https://x.com/ports,2",
        "Video,YouTube,Ports,English,https://youtube.com/channel/UC1,2",
        "No id,X,Other,English,https://x.com/other,",
    )
    assert sorted(
        datasets.load("canada")[["organization", "group", "handle", "is_owned"]].values.tolist()
    ) == [
        ["Parcs", "1", "parcs", True],
        ["Parcs", "1", "ports", False],
        ["Parks", "1", "parks", True],
        ["Parks", "1", "ports", False],
        ["Ports", "2", "", True],
        ["Ports", "2", "parcs", False],
        ["Ports", "2", "parks", False],
        ["Ports", "2", "ports", True],
    ]
