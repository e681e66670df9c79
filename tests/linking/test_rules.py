"""The explicit rules, on invented accounts."""

import numpy as np
import pandas as pd
import pytest

from sociolab.linking.linker.domains import parse_domains
from sociolab.linking.linker.evidence import parse_counts

BIO = "The official account of Velmora. Banking made simple since 1901."
MAIN = {
    "handle": "Velmora",
    "display_name": "Velmora",
    "description": BIO,
    "website": "https://www.velmora.co.uk/home",
    "followers": 900_000,
}
SUPPORT = {
    "handle": "VelmoraHelp",
    "display_name": "Velmora Help",
    "description": "Support from Velmora. We never ask you to send your password or PIN.",
    "website": "help.velmora.co.uk",
    "followers": 21_000,
}


@pytest.fixture
def classify(linker):
    """Classify one row among the organization's real accounts, and return that row and those accounts."""

    def classify_row(peers=(MAIN, SUPPORT), **row):
        classified = linker.classify(pd.DataFrame([row, *peers]).assign(organization="Velmora"))
        return classified.iloc[0], classified.iloc[1:]

    return classify_row


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ({"handle": "VeImora", "display_name": "Velmora"}, "look-alike characters"),
        ({"handle": "vm_bank", "display_name": "Vеlmоrа"}, "look-alike characters"),
        ({"handle": "Velrnora", "verified": "blue", "followers": 64}, "look-alike characters"),
        ({"handle": "VelmoraHeIp", "display_name": "Velmora Help"}, "look-alike characters"),
        ({"handle": "velmora_official1", "display_name": "Velmora"}, "small changes"),
        ({"handle": "Velmroa", "display_name": "Velmora"}, "misspelling"),
        ({"handle": "Velmora_", "display_name": "Velmora", "followers": 300}, "far larger"),
        (
            {"handle": "VelmoraUK", "description": BIO, "followers": 80, "website": "velmora.co.uk"},
            "bio is copied",
        ),
        ({"handle": "VelmoraOnline", "website": "velmora-login.com"}, "imitates"),
        ({"handle": "VelmoraOnline", "website": "https://velmora.co.uk.pages.net/a"}, "imitates"),
        ({"handle": "VelmoraOnline", "website": "xn--vlmora-3of.com"}, "imitates"),
        ({"handle": "VelmoraOnline", "website": "https://velmora.co.uk@velmorra.com"}, "imitates"),
        ({"handle": "VelmoraCare", "description": "Locked out? DM us your password."}, "credentials"),
        ({"handle": "VelmoraRu", "description": "Пришлите код из СМС"}, "credentials"),
        ({"handle": "VelmoraCanada", "network_labels": "impersonation"}, "the network labels"),
    ],
)
def test_impostor_is_unrelated_with_reason(classify, row, reason):
    impostor, real = classify(**row)
    assert impostor["predicted"] == "unrelated" and impostor["decided_by"] == "rule"
    assert impostor["impostor_risk"] >= 0.5 and reason in impostor["reasons"]
    assert real["predicted"].tolist() == ["official", "affiliate"]
    assert (real["impostor_risk"] < 0.25).all() and not real["lookalike"].any()


@pytest.mark.parametrize(
    "row",
    [
        {"handle": "VelmoraPeru", "display_name": "Velmora Perú", "followers": 310, "website": "velmora.pe"},
        {"handle": "VelmoraCanada", "display_name": "𝐕𝐞𝐥𝐦𝐨𝐫𝐚 Canada"},
        {
            "handle": "VelmoraBrasil",
            "description": "Nunca envie sua senha. WhatsApp oficial.",
            "followers": "52K",
        },
    ],
)
def test_small_or_unusual_affiliate_is_not_flagged(classify, row):
    affiliate, _ = classify(**row)
    assert affiliate["impostor_risk"] < 0.5 and not affiliate["lookalike"]


def test_link_to_parent_domain_makes_affiliate_but_not_of_person_or_platform(classify):
    brand = {"handle": "zippo_pay", "display_name": "Quillpay", "description": "The app that splits bills."}
    assert classify(**brand)[0]["predicted"] == "unrelated"
    linked, _ = classify(**brand, website="https://pay.velmora.co.uk")
    assert (linked["predicted"], linked["kind"]) == ("affiliate", "brand or product")
    assert (
        classify((), **brand, website="vg.com/a", organization_domains="www.VG.com")[0]["predicted"]
        == "affiliate"
    )
    assert classify(**brand, website="other.co.uk")[0]["predicted"] == "unrelated"
    assert (
        classify([MAIN | {"website": "linktr.ee/velmora"}], **brand, website="linktr.ee/q")[0]["predicted"]
        == "unrelated"
    )
    assert (
        classify(handle="jd", display_name="Jane Smith", website="velmora.co.uk")[0]["predicted"]
        == "unrelated"
    )


@pytest.mark.parametrize(
    "proof",
    [
        {"organization_handles": "@VELMORA; @ve1mora_pay"},
        {"organization_handles": ["Velmora", "https://x.com/Ve1mora_pay"]},
        {"verified_domains": "pay.velmora.co.uk"},
        {"affiliated_with": "velmora"},
    ],
)
def test_proof_outweighs_signs_of_copying(classify, proof):
    row = {"handle": "Ve1mora_pay", "display_name": "Velmora Pay", "followers": 12}
    assert classify(**row, verified=True)[0]["predicted"] == "unrelated"
    proved, real = classify(**row, **proof)
    assert (proved["predicted"], proved["probability"], proved["impostor_risk"]) == ("affiliate", 1, 0)
    assert real["predicted"].tolist() == ["official", "affiliate"]


def test_proof_of_another_domain_proves_nothing(classify):
    assert classify(handle="Ve1mora", verified_domains="ve1mora.com")[0]["predicted"] == "unrelated"


def test_known_handle_displaces_squatter(classify):
    known, others = classify([MAIN], handle="vg_1901", display_name="Velmora", organization_handles="vg_1901")
    assert known["predicted"] == "official" and others["predicted"].iloc[0] != "official"


def test_known_handle_on_two_instances_needs_address(classify):
    peers = [{"handle": "vg", "display_name": "Other", "address": "vg@two.example"}]
    row = {"handle": "vg", "display_name": "VG", "address": "vg@one.example"}
    assert classify(peers, **row, organization_handles="vg")[0]["decided_by"] == "model"
    known, others = classify(peers, **row, organization_handles="@vg@one.example")
    assert known["probability"] == 1 and others["predicted"].iloc[0] == "unrelated"


@pytest.mark.parametrize(
    ("reason", "bios"),
    [
        ("fan", ["Cuenta no oficial", "Fã-clube", "Compte non officiel", "Fanseite", "Akun tidak resmi"]),
        (
            "fan",
            ["Resmî hesap değildir", "Неофициальная страница", "حساب غير رسمي", "非公式です", "비공식 계정"],
        ),
        ("fan", ["非官方账号", "प्रशंसक पेज"]),
        ("parody", ["Cuenta parodia", "Пародия", "حساب ساخر", "パロディ", "恶搞账号", "पैरोडी खाता"]),
        (
            "person",
            [
                "Views are my own",
                "Opiniones personales",
                "Hier privat",
                "発言は個人の見解です",
                "حسابي الشخصي",
            ],
        ),
    ],
)
def test_fans_parodies_and_employees_are_unrelated(classify, reason, bios):
    for bio in bios:
        row, _ = classify(handle="VelmoraNews", display_name="Velmora News", description=bio)
        assert row["predicted"] == "unrelated" and reason in row["reasons"], bio
        assert row["impostor_risk"] < 0.5


def test_executive_is_not_a_product(classify):
    row = {"handle": "js_velmora", "display_name": "Jane Smith", "description": "CEO of @Velmora"}
    assert classify(**row, affiliated_with="Velmora")[0]["predicted"] == "unrelated"
    known, _ = classify(**row, organization_handles="Velmora js_velmora")
    assert (known["predicted"], known["kind"]) == ("affiliate", "unknown")


def test_empty_optional_columns_and_row_order_change_nothing(linker, unseen):
    expected = linker.classify(unseen)
    empty = {"website": "", "followers": np.nan, "verified": None, "organization_handles": ""}
    pd.testing.assert_frame_equal(linker.classify(unseen.assign(**empty))[list(expected)], expected)
    rng = np.random.default_rng(0)
    profiles = unseen.assign(followers=10 ** rng.integers(0, 7, len(unseen)))
    pd.testing.assert_frame_equal(linker.classify(profiles[::-1])[::-1], linker.classify(profiles))


def test_correction_clears_risk(linker):
    profiles = pd.DataFrame([MAIN, {"handle": "VeImora", "label": "affiliate"}]).assign(
        organization="Velmora"
    )
    assert linker.classify(profiles)["lookalike"].tolist() == [False, True]
    corrected = linker.classify(profiles, corrections=profiles).iloc[1]
    assert (corrected["predicted"], corrected["impostor_risk"]) == ("affiliate", 0)


def test_parse_counts_reads_counts_as_people_write_them():
    expected = {"64": 64, "1200.0": 1200, "1,200": 1200, "1.200": 1200, "1\xa0200": 1200, "1,20,000": 120_000}
    expected |= {
        "1.2K": 1200,
        "1,25 Mio.": 1_250_000,
        "3万": 30_000,
        "10k+": 10_000,
        "n/a": np.nan,
        "": np.nan,
    }
    np.testing.assert_allclose(parse_counts(pd.Series(list(expected))), list(expected.values()))


def test_parse_domains_uses_public_suffixes():
    text = "HTTPS://Shop.Acme.co.uk:443/a, acme.github.io; co.uk http://[bad none"
    assert parse_domains(text) == {"acme.co.uk", "acme.github.io"}


def test_namesake_with_own_site_is_unrelated_but_no_impostor(classify):
    row = {"handle": "VelmoraBooks", "display_name": "Velmora", "description": "Independent poetry press."}
    namesake, _ = classify(**row, website="velmorabooks.com", followers=900)
    assert namesake["predicted"] == "unrelated" and namesake["impostor_risk"] < 0.5


@pytest.mark.parametrize(
    "affiliate", [SUPPORT | {"followers": None}, SUPPORT | {"display_name": "Velmora", "description": BIO}]
)
def test_known_affiliate_does_not_make_the_main_account_a_copy(classify, affiliate):
    main, _ = classify([affiliate], **MAIN, organization_handles="VelmoraHelp")
    assert main["predicted"] == "official" and not main["lookalike"]
