"""Features that compare a profile with the reference and with its peers, the other rows of its family."""

from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from sociolab.linking.linker.lexicon import COMMON, FILLER, get_rarity
from sociolab.linking.linker.matching import STEM_LENGTH
from sociolab.linking.linker.profile_features import NAMESAKE, FeatureKey, FieldFeatures

type FeatureColumns = dict[FeatureKey, np.ndarray]

MAX_PEERS = 32
_ALIAS_FEATURES = (("alias", "in name"), ("alias", "in bio"), ("alias", "acronym"))
_RANKED_FEATURES = (
    *(("handle", "exact"), ("name", "exact"), ("handle", "NED"), ("name", "NED")),
    *(("name", "or handle"), ("handle", "letter precision")),
)


class Peers:
    """For each row, the ``MAX_PEERS`` accounts of its family with the highest ``priority``.

    An account is never its own peer, and a row with ``is_stranger`` is never a peer.
    """

    def __init__(
        self, families: np.ndarray, accounts: np.ndarray, priority: np.ndarray, is_stranger: np.ndarray
    ) -> None:
        ranked = pd.DataFrame({"family": families, "order": -priority, "account": accounts})[~is_stranger]
        ranked = ranked.sort_values(["family", "order", "account"]).drop_duplicates(["family", "account"])
        ranks = ranked.groupby("family").cumcount()
        ranks = ranks[ranks < MAX_PEERS]
        rows = ranks.index.to_numpy()
        width = ranks.max() + 1
        rows_by_family = np.full((families.max() + 1, width), -1)
        rows_by_family[families[rows], ranks] = rows
        self.rows = rows_by_family[families]
        self._is_valid = (self.rows >= 0) & (accounts[self.rows] != accounts[:, None])
        self._rank_matrix = sparse.csr_array((np.ones(len(rows)), (rows, ranks)), (len(families), width))

    def gather_values(self, column: np.ndarray) -> np.ndarray:
        """Return the values of each row's peers, padded with zeros."""
        return column[self.rows] * self._is_valid

    def compute_products(self, own_terms: sparse.csr_array, peer_terms: sparse.csr_array) -> np.ndarray:
        """Return the dot product of each row of ``own_terms`` with each peer's row of ``peer_terms``."""
        return (own_terms @ (peer_terms.T @ self._rank_matrix)).toarray()


class TermMatrices:
    """A binary document-term matrix for each field in ``texts``.

    A column is a pair of a family and a term, so rows of different families have a dot product of 0.
    """

    def __init__(self, families: np.ndarray, **texts: list[str]) -> None:
        row_count = len(families)
        documents = pa.array([text for field in texts.values() for text in field], pa.large_string())
        token_lists = pc.split_pattern(documents, " ")
        tokens = token_lists.flatten()
        is_term = pc.not_equal(tokens, "")
        rows = token_lists.value_parent_indices().filter(is_term).to_numpy()
        terms = tokens.filter(is_term).dictionary_encode()
        # The vocabulary is sorted, so that floating-point sums have the same order in every process.
        vocabulary = terms.dictionary.sort()
        ranks = pc.index_in(terms.dictionary, vocabulary).to_numpy()
        term_count = max(len(vocabulary), 1)
        pairs = families[rows % row_count] * term_count + ranks[terms.indices.to_numpy()]
        columns, unique_pairs = pd.factorize(pairs, sort=True)
        column_count = len(unique_pairs)
        shape = (len(documents), column_count)
        matrix = sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape).sign()
        self._matrices = {field: matrix[i * row_count : (i + 1) * row_count] for i, field in enumerate(texts)}

        column_families, column_terms = np.divmod(unique_pairs, term_count)
        self.weights = np.array(list(map(_compute_term_weight, vocabulary.to_pylist())))[column_terms]
        stems = pc.utf8_slice_codeunits(vocabulary, 0, STEM_LENGTH).dictionary_encode().indices.to_numpy()
        stem_columns = pd.factorize(column_families * term_count + stems[column_terms])[0]
        coordinates = (np.arange(column_count), stem_columns)
        self._stem_matrix = sparse.csr_array((self.weights, coordinates), (column_count, column_count))

    def __getitem__(self, field: str) -> sparse.csr_array:
        return self._matrices[field]

    def build_stem_vectors(self, matrix: sparse.csr_array) -> sparse.csr_array:
        """Return rarity-weighted stems with a norm of at most 1, so that dot products act as cosines."""
        vectors = matrix @ self._stem_matrix
        squared_norms = np.maximum((vectors * vectors).sum(axis=1), 1)
        return sparse.diags_array(1 / np.sqrt(squared_norms)) @ vectors


def extract_peer_features(
    own: FeatureColumns,
    names: list[FieldFeatures],
    bios: list[FieldFeatures],
    references: list[FieldFeatures],
    families: np.ndarray,
    accounts: np.ndarray,
    is_stranger: np.ndarray,
) -> FeatureColumns:
    """Return the peer and reference features, given the profiles' ``own`` features. No label is used."""
    # Heuristic scores: relevance is high if a profile contains the name, exactness if it adds nothing to it.
    bio_coverage = np.max([own["bio", "full name"], own["bio", "acronym"], own["bio", "mention"]], axis=0)
    relevance = np.maximum(own["name", "or handle"], 0.9 * bio_coverage) ** 2
    word_precision = np.maximum(own["name", "word precision"], own["handle", "word precision"])
    letter_precision = own["name", "letter precision"] + own["handle", "letter precision"]
    exactness = (0.7 * word_precision + 0.15 * letter_precision) ** 2
    peers = Peers(families, accounts, exactness + relevance / 10, is_stranger)
    peer_exactness = peers.gather_values(exactness)
    best_exactness = peer_exactness.max(axis=1)

    main_rows = peers.rows[np.arange(len(families)), peer_exactness.argmax(axis=1)]
    aliases = np.zeros((len(families), len(_ALIAS_FEATURES)))
    for row in np.flatnonzero((best_exactness > 0.1) & (best_exactness >= exactness)):
        main_row = main_rows[row]
        aliases[row] = _match_aliases(names[row], bios[row], names[main_row], bios[main_row])
    aliases *= np.sqrt(np.sqrt(best_exactness))[:, None]
    relevance = np.maximum(relevance, 0.9 * aliases[:, :2].max(axis=1))

    features = dict(zip(_ALIAS_FEATURES, aliases.T, strict=True))
    features |= {
        ("name", "relevance"): relevance,
        ("name", "exactness"): exactness,
        ("rank", "best peer"): best_exactness,
        ("rank", "margin"): exactness - best_exactness,
        ("rank", "first"): exactness * (exactness > best_exactness),
        ("rank", "deficit"): np.maximum(best_exactness - exactness, 0) * relevance,
    }
    name_evidence = np.max([own["name", "or handle"], own["name", "stems"], own["handle", "acronym"]], axis=0)
    bio_evidence = np.maximum(bio_coverage, own["bio", "stems"])
    evidence = 0.5 * np.maximum(name_evidence, bio_evidence) + 0.15 * (name_evidence + bio_evidence)
    evidence += 0.2 * own["handle", "NED"]
    features["name", "evidence"] = evidence
    features["rank", "evidence margin"] = evidence - peers.gather_values(evidence).max(axis=1)
    for topic, name in _RANKED_FEATURES:
        deficit = peers.gather_values(own[topic, name]).max(axis=1) - own[topic, name]
        features["rank", f"deficit in {topic} {name}"] = np.maximum(deficit, 0)

    terms = TermMatrices(
        families,
        name=[name.words for name in names],
        bio=[bio.words for bio in bios],
        reference=[reference.words for reference in references],
        acronyms=[f"{name.acronyms} {bio.acronyms}" for name, bio in zip(names, bios, strict=True)],
        reference_acronyms=[reference.acronyms for reference in references],
        mentions=[f"{name.mentions} {bio.mentions}" for name, bio in zip(names, bios, strict=True)],
        identifiers=[name.identifiers for name in names],
    )
    text_vectors = terms.build_stem_vectors(terms["name"].maximum(terms["bio"]))
    membership = np.clip((relevance - 0.25) / 0.45, 0, 1)
    peer_weights = {
        "main peer": peer_exactness,
        "relevant peers": peers.gather_values(membership),
        "irrelevant peers": peers.gather_values(1 - membership),
    }
    for name, similarities in _compute_similarities(terms, text_vectors, peers).items():
        for topic, weights in peer_weights.items():
            weighted = similarities * weights
            features[topic, name] = weighted.max(axis=1)
            if name == "text" and topic != "main peer":
                features[topic, f"mean {name}"] = weighted.sum(axis=1) / np.maximum(weights.sum(axis=1), 1)
    is_confirmed = np.maximum(own["bio", "exact mention"], features["main peer", "is cited"])
    features[NAMESAKE] = own[NAMESAKE] * (1 - is_confirmed)
    return features | _compare_with_reference(terms, text_vectors)


def _match_aliases(
    name: FieldFeatures, bio: FieldFeatures, main_name: FieldFeatures, main_bio: FieldFeatures
) -> tuple[bool, bool, bool]:
    """Return ``_ALIAS_FEATURES``: whether a profile uses the main account's names for the organization."""
    aliases = main_name.aliases.split()
    own_terms = f" {name.words} {name.acronyms} "
    bio_terms = f" {bio.mentions} "
    return (
        any(alias in name.concatenated if len(alias) > 3 else f" {alias} " in own_terms for alias in aliases),
        any(alias in bio.concatenated if len(alias) > 6 else f" {alias} " in bio_terms for alias in aliases),
        any(f" {acronym} " in own_terms + bio_terms for acronym in main_bio.acronyms.split()),
    )


def _compute_similarities(
    terms: TermMatrices, text_vectors: sparse.csr_array, peers: Peers
) -> dict[str, np.ndarray]:
    """Return several similarities between each row and each of its peers."""
    name_vectors = terms.build_stem_vectors(terms["name"])
    mentions = terms["mentions"]
    return {
        "text": np.sqrt(peers.compute_products(text_vectors, text_vectors)),
        "names": np.sqrt(peers.compute_products(name_vectors, name_vectors)),
        "uses acronym": peers.compute_products(mentions, terms["acronyms"]) > 0,
        "cites": peers.compute_products(mentions, terms["identifiers"]) > 0,
        "is cited": peers.compute_products(terms["identifiers"], mentions) > 0,
    }


def _compare_with_reference(terms: TermMatrices, text_vectors: sparse.csr_array) -> FeatureColumns:
    reference = terms["reference"]
    weights = terms.weights**2
    shared_name_weight = (terms["name"] * reference) @ weights
    return {
        ("reference", "text"): np.sqrt((text_vectors * terms.build_stem_vectors(reference)).sum(axis=1)),
        ("reference", "name"): shared_name_weight / np.maximum(terms["name"] @ weights, 1),
        ("reference", "acronym"): (terms["reference_acronyms"] * terms["mentions"]).sum(axis=1) > 0,
        ("reference", "handle"): (reference * terms["identifiers"]).sum(axis=1) > 0,
    }


@lru_cache(maxsize=200_000)
def _compute_term_weight(term: str) -> float:
    if len(term) < 3 or term in FILLER:
        return 0.0
    return round(get_rarity(term) ** 1.5, 3) * (0.5 if term in COMMON else 1)
