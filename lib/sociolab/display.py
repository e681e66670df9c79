"""The style of the notebooks' tables and figures, and their export to files."""

import base64
import warnings
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
import seaborn as sns
from IPython import get_ipython
from matplotlib import rc_context
from matplotlib.figure import Figure

from sociolab import export

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLACK = "#222222"
BLUE = "#0072B2"
GREEN = "#009E73"
GREY = "#999999"
ORANGE = "#E69F00"
PINK = "#CC79A7"
RED = "#D55E00"
SKY = "#56B4E9"
EXPORT_DPI = 130


def configure_notebook(results: str | None = None) -> None:
    """Apply the project's style to pandas and matplotlib.

    Parameters
    ----------
    results : str, optional
        A directory in which to save each table that the notebook shows as CSV and LaTeX, and each figure
        as PNG and PDF.
    """
    apply_theme()
    pd.set_option("display.precision", export.DECIMALS)
    pd.set_option("display.max_colwidth", None)
    pd.set_option("display.max_columns", None)
    pd.set_option("display.max_rows", 200)
    pd.set_option("display.html.use_mathjax", False)  # Dollar signs in users' text are not formulas.
    warnings.filterwarnings("ignore", "Glyph .* missing from font")

    shell: Any = get_ipython()
    if results and shell:
        exporter = OutputExporter(Path(results))
        formatter = shell.display_formatter.mimebundle_formatter
        formatter.for_type(pd.DataFrame, exporter.save_table)
        formatter.for_type(Figure, exporter.save_figure)
        shell.config.InlineBackend.figure_formats = set()  # The exporter already renders each figure.


def apply_theme() -> None:
    """Apply the project's style to matplotlib."""
    sns.set_theme(
        style="whitegrid",
        palette=[BLUE, ORANGE, GREEN, RED, PINK, SKY, BLACK, GREY],
        font="DejaVu Sans",  # It ships with matplotlib, so figures look the same everywhere.
        font_scale=0.85,
        rc={
            "axes.titley": 1.0,  # The automatic position measures every tick label on each draw.
            "figure.constrained_layout.use": True,
            "figure.dpi": 90,
            "grid.color": "#e6e6e6",
            "pdf.fonttype": 42,
        },
    )


def escape_mathtext(text: object) -> str:
    """Escape the dollar signs in a label, which matplotlib would otherwise read as a formula."""
    return str(text).replace("$", r"\$")


class OutputExporter:
    """IPython formatters that save outputs to numbered files, and name those in the outputs' metadata."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self._paths = (directory / f"output-{number}" for number in count(1))

    def save_table(self, frame: pd.DataFrame) -> tuple[dict, dict]:
        path = next(self._paths)
        export.write_csv(frame, path.with_suffix(".csv"))
        path.with_suffix(".tex").write_text(export.format_latex(frame), encoding="utf-8")
        return {}, {"sociolab": {"kind": "table", "name": path.name}}

    def save_figure(self, figure: Figure) -> tuple[dict, dict]:
        path = next(self._paths)
        # The layout and the bounding box are computed once, instead of once for each format.
        if layout_engine := figure.get_layout_engine():
            layout_engine.execute(figure)
        with rc_context({"figure.constrained_layout.use": False}):
            figure.set_layout_engine(None)
            bounds = figure.get_tightbbox().padded(0.1)
            figure.savefig(path.with_suffix(".png"), dpi=EXPORT_DPI, bbox_inches=bounds)
            figure.savefig(path.with_suffix(".pdf"), bbox_inches=bounds, metadata={"CreationDate": None})
        titles = [figure.get_suptitle(), *(axes.get_title() for axes in figure.axes)]
        title = "; ".join(filter(None, titles))
        width = round(figure.get_figwidth() * figure.dpi)
        description = {"kind": "figure", "name": path.name, "title": title, "width": width}
        # The notebook shows the saved image, so that the figure is not drawn again.
        data = {"image/png": base64.b64encode(path.with_suffix(".png").read_bytes()).decode()}
        return data, {"image/png": {"width": round(bounds.width * figure.dpi)}, "sociolab": description}
