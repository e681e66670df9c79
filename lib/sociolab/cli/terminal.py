"""Print classified profiles, with their control characters and markup escaped."""

lazy import pandas as pd
lazy from rich import box
lazy from rich.console import Console
lazy from rich.table import Column, Table

from sociolab.export import escape_control_characters
lazy from sociolab.linking.linker.impostors import RISK_THRESHOLD
lazy from sociolab.linking.profiles import LABELS

MAX_ROWS = 200
_PIPE_WIDTH = 1000  # Wide enough that a file or a pipe gets one line for each profile.


def print_profiles(classified: pd.DataFrame) -> None:
    """Print up to ``MAX_ROWS`` rows, in a table for each organization, with official profiles first."""
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    ranked = classified.assign(
        _organization=classified["organization"].factorize()[0],
        _class=classified["predicted"].astype(str).map(LABELS.index),
        _is_impostor=classified["impostor_risk"] >= RISK_THRESHOLD,
    ).sort_values(
        ["_organization", "_class", "_is_impostor", "probability"], ascending=[True, True, False, False]
    )
    for organization, rows in ranked.head(MAX_ROWS).groupby("organization", sort=False):
        console.print(escape_control_characters(organization), style="bold")
        console.print(_build_table(rows, multiline=console.is_terminal), "")
    if len(classified) > MAX_ROWS:
        console.print(f"These are the first {MAX_ROWS} of {len(classified):,} rows; --out saves them all.")


def print_summary(classified: pd.DataFrame) -> None:
    """Print the number of rows in each class, of likely impostors, and of corrections."""
    counts = classified["predicted"].value_counts()
    summary = ", ".join(f"{counts.get(label, 0):,} {label}" for label in LABELS)
    impostor_count = (classified["impostor_risk"] >= RISK_THRESHOLD).sum()
    print(
        f"{summary}. Likely impostors: {impostor_count:,}." if len(classified) else "No profiles were found."
    )
    if correction_count := (classified["decided_by"] == "correction").sum():
        print(f"Your labels decided {correction_count:,} of {len(classified):,} rows.")


def _build_table(rows: pd.DataFrame, multiline: bool) -> Table:
    columns = [Column(heading, overflow="fold") for heading in ("Profile", "Class", "Why")]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, leading=multiline)
    separator = "\n" if multiline else " | "
    for row in rows.to_dict("records"):
        warning = "similar name, worth a look" if row["lookalike"] and not row["_is_impostor"] else ""
        kind = "LIKELY IMPOSTOR" if row["_is_impostor"] else row["kind"]
        cells = (
            [row.get("address", row["handle"]), row["display_name"]],
            [f"{row['predicted']} {row['probability']:.2f}", kind],
            [warning, row["reasons"], row.get("note")],
        )
        texts = [separator.join(escape_control_characters(part) for part in cell if part) for cell in cells]
        table.add_row(*texts, style="red" if row["_is_impostor"] else None)
    return table
