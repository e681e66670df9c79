"""Names as they are written in different countries. All organizations are invented."""

import pandas as pd
import pytest

from sociolab.linking.linker.features import extract_features, get_family_ids
from sociolab.linking.linker.lexicon import get_name_rarities, get_rarity
from sociolab.linking.linker.matching import get_query
from sociolab.linking.profiles import as_profiles


def compute_features(organization, handles, display_name="", **columns):
    frame = pd.DataFrame(
        {"organization": organization, "handle": handles, "display_name": display_name} | columns
    )
    profiles = as_profiles(frame)
    return extract_features(profiles, get_family_ids(profiles))


@pytest.mark.parametrize(
    "name",
    [
        *("PT Velmora Tbk", "PT. Velmora (Persero) Tbk", "Oy Velmora Ab", "Velmora A.Ş.", "ООО «Velmora»"),
        *("株式会社Velmora", "Velmora株式会社", "(주)Velmora", "Velmora有限公司", "شركة Velmora"),
        *("Velmora S.A. de C.V.", "Velmora (Spain)", "Velmora (magazine)"),
    ],
)
def test_legal_forms_and_bracketed_qualifiers_are_not_part_of_the_name(name):
    actual = compute_features(name, ["velmora", "velmorajobs", "spain", "magazine"])
    assert actual["handle", "verbatim"].tolist() == [1, 1, 0, 0]
    assert actual["handle", "exact"].tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize(
    ("organization", "handle"),
    [
        ("ООО «Велмора»", "velmora"),
        ("Royal Zembla Observatory (KZS)", "kzs"),
        ("Royal Zembla Observatory (KZS)", "ZemblaObservatoryRoyal"),
        ("Zembla Transit Authority (Zemtra)", "zemtra"),
        *(("Bjørnvik", handle) for handle in ("bjoernvik", "bjornvik", "bjrnvik")),
        *(("Grünwald Möbel", handle) for handle in ("gruenwaldmoebel", "grunwald_mobel", "GruenwaldMobel")),
        ("Ålvik", "aalvik"),
        *(("Хорвеця", handle) for handle in ("khorvetsya", "horvecya", "horveca")),
        ("Velmora Market", "velmoramrkt"),
        ("Velmorakonsumentverket", "velmorakonsumen"),
        ("Velmora Pharmaceutical Logistics", "velmorapharmace"),
    ],
)
def test_handle_spells_the_whole_name(organization, handle):
    assert compute_features(organization, [handle, "bolt"])["handle", "exact"].tolist() == [1, 0]


def test_legal_form_in_display_name_is_not_an_extra_word():
    assert compute_features("Velmora", [""], "PT Velmora Tbk")["name", "exact"].item() == 1


@pytest.mark.parametrize(
    ("organization", "handle", "extra_words"),
    [
        ("Velmora Zentrix", "vzuk", ("uk",)),
        ("Velmora", "velmoramxjobs", ("mx", "jobs")),
        ("Velmora Electric", "velmorahr", ("hr",)),
    ],
)
def test_short_name_is_split_from_region_or_unit(organization, handle, extra_words):
    match = get_query(organization).find_match([handle], is_concatenated=True)
    assert (match.coverage, match.is_on_boundaries, match.extra_words) == (1, True, extra_words)


@pytest.mark.parametrize("frequent_word", ["zeitung", "gazetesi", "wiadomosci", "novosti"])
def test_word_that_is_frequent_in_its_language_weighs_less(frequent_word):
    rarities = get_name_rarities(["velmora", frequent_word])
    assert rarities[frequent_word] < 0.6 < get_rarity(frequent_word)
    assert get_query(f"Velmora {frequent_word}").compute_coverage({"velmora"}) > 0.6


def test_alias_on_any_row_applies_to_its_organization_only():
    organizations = ["Velmora", "Velmora", "Velmora", "Bolt"]
    handles = ["velmora", "zentrix", "quorvane", "zentrix"]
    features = compute_features(
        organizations, handles, organization_aliases=["Zentrix; Quorvane", "", None, ""]
    )
    assert features["handle", "exact"].tolist() == [1, 1, 1, 0]
    pd.testing.assert_frame_equal(
        compute_features(organizations, handles, organization_aliases=""),
        compute_features(organizations, handles),
    )


def test_namesake_needs_an_ambiguous_name_and_no_mention():
    names = ["Orange Juice Lovers", "Orange Cinema", "Orange France", "Orange"]
    features = compute_features("Orange", list("abcd"), names, description=["", "By @orange", "", ""])
    assert features["extra", "namesake"].tolist() == [1, 0, 0, 0]
    assert compute_features("Velmora", ["a"], "Velmora Cinema")["extra", "namesake"].item() == 0
