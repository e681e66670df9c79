"""Find a table's header, match its columns to a schema, and reject ambiguous matches."""

import re
from collections import Counter
from itertools import zip_longest

import pyarrow as pa
import pyarrow.compute as pc

from sociolab.tables.base import TableError, TableSchema
from sociolab.tables.values import BOOLEAN_WORDS, REJECTED_WORDS

MAX_TITLE_ROWS = 50
MAX_COLUMNS = 1000
MAX_CATEGORIES = 20  # A column with fewer distinct values may be a status.

COMMENT = re.compile(r"[#%]+(\s|$)")
KONECT_COMMENT = re.compile(r"%\s*(sym|asym|bip)\b")
NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
TIMESTAMP = re.compile(r"\d{8,}(\.\d+)?|\d{1,4}([-/.])\d\d?\2\d{1,4}.*")
RATING_TEXT = re.compile(r"(?i)[\d.,]+ ?(stars?|(/|out of) ?\d+( stars)?)|[★☆⭐*]+")
RATING_HEADING = re.compile("(rating|stars?|score|grade)(value)?$|^rating(?!id|count|date|time)")
STATUS_HEADING = re.compile("status$|^(is)?(deleted|removed|blocked|spam|valid|accepted|confirmed)$")
REJECTION_EVENT = re.compile(
    "(notinterested|uninterested|dismiss|skip|hide|hidden|unlike|downvote|thumbs?down|reject|"
    f"{'|'.join(REJECTED_WORDS)})(s|p?e?d)?"
)
EVENT_NAME = re.compile(
    "(page|item|product)?(view|click|purchase|buy|bought|(add|addto|removefrom)?(cart|wishlist)|impression|"
    f"play|watch|read|save|share|bookmark|favou?rite|download|checkout)(s|e?d)?|{REJECTION_EVENT.pattern}"
)
INDEX_HEADINGS = ("", "id", "index", "unnamed0")

type Cells = list[str]


def find_header(rows: list[Cells], schema: TableSchema) -> tuple[int, Cells]:
    """Return the index of the first data row, and the header, which may be empty. Earlier rows are titles."""
    width = get_modal_width(rows)
    if KONECT_COMMENT.match(" ".join(rows[0])):  # KONECT's columns have a fixed order.
        start = next((index for index, row in enumerate(rows) if not row[0].startswith("%")), len(rows))
        return start, list(schema.aliases)[:width]
    return _find_header_by_names(rows, width, schema) or _find_header_by_types(rows, width, schema)


def _find_header_by_names(rows: list[Cells], width: int, schema: TableSchema) -> tuple[int, Cells] | None:
    """Find the row that names the most required columns, if it names at least two."""
    candidates = []
    for index, row in enumerate(rows[:MAX_TITLE_ROWS]):
        has_comment_mark = COMMENT.fullmatch(row[0]) and len(row) > width
        header = row[1:] if has_comment_mark else row
        is_prose = COMMENT.match(row[0]) and len(header) != width
        heading_count = count_required_headings(row, schema)
        if heading_count >= 2 and not is_prose:
            candidates.append((-heading_count, len(row) != width, index + 1, header))
        if NUMBER.fullmatch(row[0]):  # The data has started.
            break
    return min(candidates)[2:] if candidates else None


def _find_header_by_types(rows: list[Cells], width: int, schema: TableSchema) -> tuple[int, Cells]:
    """Find the table's first row. It is a header if it has a known heading, or text above numbers."""
    is_numeric = [_mostly_match(NUMBER, cells) for cells in transpose(rows[len(rows) // 2 :])]
    for index, row in enumerate(rows[:MAX_TITLE_ROWS]):
        if COMMENT.match(row[0]) or (row[0].startswith(("#", "%")) and len(row) != width):
            continue
        if _is_data_row(row, transpose(rows[index + 1 : index + 200]), is_numeric, width):
            return index, []
        if len(row) == width:
            is_above_numbers = any(is_numeric) and index + 1 < len(rows)
            if is_above_numbers or count_required_headings(row, schema):
                return index + 1, row
            return index, []
    raise TableError(f"no table was found in its first {MAX_TITLE_ROWS} rows.")


def _is_data_row(row: Cells, columns: list[Cells], is_numeric: list[bool], width: int) -> bool:
    """Return whether ``row`` resembles the ``columns`` below it, even if it does not have ``width`` cells."""
    if not columns:
        return all(map(NUMBER.fullmatch, row))
    matches = []
    mismatch_count = 0  # Text cells above numeric columns.
    has_prose = False
    for cell, column, is_numeric_column in zip(row, columns, is_numeric, strict=False):
        is_match = cell in column or (is_numeric_column and bool(NUMBER.fullmatch(cell)))
        matches.append(is_match)
        mismatch_count += is_numeric_column and not is_match
        has_prose |= cell.count(" ") > max((other.count(" ") for other in column), default=0)
    if len(row) == width:
        return any(matches) and mismatch_count <= width / 2
    if matches[0]:
        return True
    if len(row) == 1 or mismatch_count or has_prose:
        return False
    return len(row) < width or any(matches)


def transpose(rows: list[Cells]) -> list[Cells]:
    """Return each column's non-empty cells."""
    return [list(filter(None, column)) for column in zip_longest(*rows)]


def get_modal_width(rows: list[Cells]) -> int:
    """Return the most frequent cell count among the rows that are not comments."""
    counts = Counter(len(row) for row in rows if not COMMENT.match(row[0]))
    return max(counts, key=lambda width: (counts[width], width), default=len(rows[0]) - 1)


def normalize_heading(heading: str) -> str:
    """Remove case, punctuation, a range such as "(1-5)" and a RecBole type such as ":token"."""
    return re.sub(r":(token|float)(_seq)?$|[(\[][^)\]]*\D\d+[)\]]$|[\W_]", "", heading.casefold())


def find_headings(name: str, header: Cells, schema: TableSchema) -> list[int]:
    """Return the indices of the best headings for ``name``: the user's choice, the name, or an alias."""
    keys = [normalize_heading(heading) for heading in header]
    if name in schema.overrides:
        choice = schema.overrides[name]
        if choice in header:
            return [index for index, heading in enumerate(header) if heading == choice]
        preferences = [{normalize_heading(choice)}] if isinstance(choice, str) else []
    else:
        chosen = schema.overrides.values()
        keys = ["" if heading in chosen else key for heading, key in zip(header, keys, strict=True)]
        preferences = _rank_headings(name, schema)
    for accepted_keys in preferences:
        indices = [index for index, key in enumerate(keys) if key and key in accepted_keys]
        if indices:
            return indices
    return []


def _rank_headings(name: str, schema: TableSchema) -> list[set[str]]:
    """Return the sets of normalized headings that the column ``name`` may have, best first."""
    key = normalize_heading(name)
    aliases = set(map(normalize_heading, schema.aliases[name]))
    aliases_with_id = {f"{alias}id" for alias in {key} | aliases}
    if name in schema.id_columns:
        return [{key, f"{key}id"}, aliases_with_id, aliases]
    if name == schema.number_column:
        return [{key}, aliases]
    return [{key}, aliases, aliases_with_id]


def count_required_headings(row: Cells, schema: TableSchema) -> int:
    """Return how many of the required columns ``row`` names."""
    return sum(bool(find_headings(name, row[:MAX_COLUMNS], schema)) for name in schema.required)


def match_columns(header: Cells, samples: list[Cells], schema: TableSchema) -> dict[str, int]:
    """Return the index of each schema column that exists. ``samples`` holds each column's first cells."""
    indices = {name: index for name, index in schema.overrides.items() if isinstance(index, int)}
    for name, index in indices.items():
        if not 0 <= index < len(samples):
            raise schema.make_column_error(f"its {len(samples)} columns have no position {index}", name)
    if header:
        _match_by_heading(indices, header, samples, schema)
        _match_event_column(indices, header, samples, schema)
        if schema.number_column == "rating" and "rating" not in schema.overrides:
            _check_rating_candidates(indices, header, samples, schema)
    else:
        _match_event_column(indices, [""] * len(samples), samples, schema)
        _match_by_position(indices, samples, schema)
    if len(set(indices.values())) < len(indices):
        raise TableError(f"one column is used twice: {indices}.")
    return {name: indices[name] for name in schema.aliases if name in indices}


def _match_by_heading(
    indices: dict[str, int], header: Cells, samples: list[Cells], schema: TableSchema
) -> None:
    """Add the columns that ``header`` names to ``indices``."""
    for name in schema.aliases:
        if name in indices or (name == "event" and name not in schema.overrides):
            continue
        unused_header = ["" if index in indices.values() else heading for index, heading in enumerate(header)]
        found = find_headings(name, unused_header, schema)
        if len(found) > 1:
            raise schema.make_column_error(f"the {name} could be any of {[header[i] for i in found]}", name)
        if found:
            indices[name] = found[0]
    # Id columns may have any heading if no other column could be them.
    unmatched = [name for name in schema.id_columns if name not in indices and name not in schema.overrides]
    unused = [i for i in _find_unused(indices, samples) if normalize_heading(header[i]) not in INDEX_HEADINGS]
    unused = [index for index in unused if not _are_event_names(samples[index])]
    if len(unmatched) == len(unused) and (len(unused) == 1 or schema.is_graph):
        indices.update(zip(unmatched, unused, strict=True))
    for name in schema.aliases:
        choice = schema.overrides.get(name)
        if name not in indices and (name in schema.required or choice):
            headings = ", ".join(repr(heading[:40]) for heading in header[:30])
            raise schema.make_column_error(f"it has no column {choice or name!r} among {headings}", name)


def _match_event_column(
    indices: dict[str, int], header: Cells, samples: list[Cells], schema: TableSchema
) -> None:
    """Add the unused column whose heading and values are most like those of event types to ``indices``."""
    if "event" not in schema.aliases or "event" in schema.overrides:
        return
    headings = set(map(normalize_heading, ["event", *schema.aliases["event"]]))
    candidates = []
    for index in _find_unused(indices, samples):
        key = normalize_heading(header[index])
        type_count = len(set(samples[index]))
        has_heading = key in headings and type_count < max(MAX_CATEGORIES, len(samples[index]) / 10)
        has_names = _are_event_names(samples[index])
        if has_heading or has_names:
            candidates.append((has_heading and key != "type", has_names, type_count, index))
    if candidates:
        indices["event"] = max(candidates)[-1]


def _are_event_names(cells: Cells) -> bool:
    """Return whether ``cells`` has few distinct values, mostly event names. Yes/no words are not counted."""
    words = set(map(normalize_heading, set(cells))).difference(BOOLEAN_WORDS)
    return len(words) < MAX_CATEGORIES and _mostly_match(EVENT_NAME, list(words))


def _check_rating_candidates(
    indices: dict[str, int], header: Cells, samples: list[Cells], schema: TableSchema
) -> None:
    """Reject an unused column that could be the rating, unless another has the heading "rating"."""
    used_heading = header[indices["rating"]] if "rating" in indices else ""
    used_key = normalize_heading(used_heading)
    if used_key == "rating":
        return
    has_specific_heading = used_key not in ("", "value", "rate")
    for index in _find_unused(indices, samples):
        key = normalize_heading(header[index])
        is_rating = RATING_HEADING.search(key) or _mostly_match(RATING_TEXT, samples[index])
        is_quantity = _is_quantity(samples[index]) and key not in INDEX_HEADINGS
        if is_rating or (is_quantity and not has_specific_heading):
            if used_heading:
                problem = f"the rating could be any of {[used_heading, header[index]]}"
            else:
                problem = f"it has no column 'rating', but {header[index]!r} might hold it"
            raise schema.make_column_error(problem, "rating")


def _match_by_position(indices: dict[str, int], samples: list[Cells], schema: TableSchema) -> None:
    """Add the required columns to ``indices`` in order, and numbers and timestamps by their values."""
    for name in schema.aliases:
        choice = schema.overrides.get(name)
        if isinstance(choice, str):
            raise schema.make_column_error(f"no header was recognized with the heading {choice!r}", name)
        if name in schema.overrides or name == "event":
            continue
        unused = _find_unused(indices, samples)
        timestamps = [index for index in unused if _mostly_match(TIMESTAMP, samples[index])]
        is_ambiguous = False
        if name in schema.required:
            if not unused:
                raise TableError(
                    f"it needs the columns {', '.join(schema.required)}, but has {len(indices)}."
                )
            found = unused
        elif name == "timestamp":
            found = timestamps
        elif name == schema.number_column:
            found = [index for index in unused if _is_quantity(samples[index])]
            may_be_text_rating = not found and not schema.is_graph and unused[:1] != timestamps[:1]
            is_ambiguous = len(found) > 1 or may_be_text_rating
        else:
            found = []
            is_ambiguous = bool(unused) and not schema.overrides
        if is_ambiguous:
            problem = f"no header was recognized, and the {name} could be at any of the positions {unused}"
            raise schema.make_column_error(problem, name, hint=schema.format_lists_hint())
        if found:
            indices[name] = found[0]


def check_unused_column(column: pa.Array, heading: str, has_numbers: bool, schema: TableSchema) -> None:
    """Reject an unused column of statuses, yes/no values or signs, since it may mark rows to drop."""
    key = normalize_heading(heading)
    distinct = pc.utf8_lower(column.unique())
    words = set(distinct[:MAX_CATEGORIES].to_pylist()) - {""}
    has_status_heading = STATUS_HEADING.search(key) and len(words) > 1
    flags = {BOOLEAN_WORDS.get(word, word.removesuffix(".0")) for word in words}
    if len(distinct) < MAX_CATEGORIES and (has_status_heading or words.intersection(REJECTED_WORDS)):
        content = "a status"
    elif has_numbers and not schema.is_graph:
        return
    elif flags in ({"0"}, {"0", "1"}) and key not in INDEX_HEADINGS:
        content = "a yes/no"
    elif pc.match_substring_regex(distinct, r"^[-−][\d.,]+$").true_count:
        content = "negative numbers"
    else:
        return
    problem = f"the unused column {heading!r} holds {content} and might be the {schema.number_column}"
    raise schema.make_column_error(problem, str(schema.number_column))


def _mostly_match(pattern: re.Pattern, cells: Cells) -> bool:
    """Return whether ``cells`` is not empty and at least half of them match ``pattern``."""
    match_count = sum(bool(pattern.fullmatch(cell)) for cell in cells)
    return bool(cells) and match_count >= len(cells) / 2


def _is_quantity(cells: Cells) -> bool:
    return _mostly_match(NUMBER, cells) and not _mostly_match(TIMESTAMP, cells)


def _find_unused(indices: dict[str, int], samples: list[Cells]) -> list[int]:
    """Return the indices of the non-empty columns that are not in ``indices``."""
    return [index for index, cells in enumerate(samples) if cells and index not in indices.values()]
