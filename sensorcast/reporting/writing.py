"""From a folder to its page and PNGs on disk."""

import base64
import re
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path

import jinja2

from sensorcast.errors import UserError
from sensorcast.files import output_file, require_replaceable
from sensorcast.reporting.blocks import Page
from sensorcast.reporting.canvas import Chart, render, styled
from sensorcast.reporting.own_files import is_our_page, is_signed
from sensorcast.runs import Run, is_run
from sensorcast.runs.names import DESCRIPTION

FIGURE = re.compile(r'<figure id="([^"]+)">')


def _page(folder: Path) -> Page:
    # Local, so that `predict --plot` does not load the code that compares models.
    from sensorcast.comparing.backtest_results import BACKTEST
    from sensorcast.comparing.summary import COMPARISON
    from sensorcast.reporting.backtest_page import backtest_page
    from sensorcast.reporting.comparison_page import comparison_page
    from sensorcast.reporting.run_page import run_page

    if (folder / BACKTEST).is_file():
        return backtest_page(folder)
    if (folder / COMPARISON).is_file():
        return comparison_page(folder)
    if is_run(folder):
        return run_page(Run.open(folder))
    if not folder.exists():
        raise UserError(f"There is no folder {folder}. Give the folder of a run or a comparison.")
    near = [path.parent for name in (COMPARISON, DESCRIPTION) for path in sorted(folder.glob(f"*/{name}"))]
    if is_run(folder.parent) or (folder.parent / COMPARISON).is_file():
        near.append(folder.parent)
    hint = f"Did you mean {near[0]}?" if near else "Give a folder that `fit`, `train`, `evaluate` or `compare` wrote."
    raise UserError(f"{folder} is neither a run nor a comparison: it has no {DESCRIPTION} or {COMPARISON}. {hint}")


def _html(page: Page, images: Mapping[str, bytes]) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = environment.from_string((files("sensorcast.reporting") / "page.html").read_text(encoding="utf-8"))
    inlined = {name: base64.b64encode(image).decode() for name, image in images.items()}
    return template.render(page=page, sections=[one for one in page.sections if one.blocks], images=inlined)


def _figure_names(path: Path) -> set[str]:
    """Those of the earlier page at `path`, if there is one."""
    return set(FIGURE.findall(path.read_text(encoding="utf-8", errors="replace"))) if path.is_file() else set()


def _write_images(folder: Path, images: Mapping[str, bytes], earlier: set[str]) -> None:
    for name, image in images.items():
        with output_file(folder / f"{name}.png") as scratch:
            scratch.write_bytes(image)
    for path in folder.glob("*.png"):  # an earlier report's figures would pass for this one's
        if path.stem in earlier - images.keys() and is_signed(path):
            path.unlink()


def report(folder: str | Path, out: str | Path | None = None) -> Path:
    """Write the page of a run or a comparison, and return its path.

    Args:
        folder: The run or the comparison.
        out: The page, by default `report.html` in `folder`. `NAME.html` has its PNGs in `NAME_figures/`.
    """
    folder = Path(folder).expanduser()
    path = folder / "report.html" if out is None else Path(out).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"The report is one page, so {path} must end in .html. Try {path / 'report.html'}.")
    require_replaceable(path, is_our_page)
    figures = path.with_name(f"{path.stem}_figures")
    if figures.is_file():
        raise UserError(f"{figures} is a file, and the report's figures need that name. Choose another page with -o.")
    with styled():
        page = _page(folder)
        charts = [block for section in page.sections for block in section.blocks if isinstance(block, Chart)]
        for chart in charts:
            require_replaceable(figures / f"{chart.name}.png", is_signed)
        images = {chart.name: render(chart.figure) for chart in charts}
    _write_images(figures, images, _figure_names(path))
    with output_file(path) as scratch:
        scratch.write_text(_html(page, images), encoding="utf-8")
    return path
