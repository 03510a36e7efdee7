"""From a folder to its page and PNGs on disk."""

import base64
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path

import jinja2

from sensorcast.errors import UserError
from sensorcast.files import atomic, write_text
from sensorcast.reporting.blocks import Page
from sensorcast.reporting.canvas import MAKER, Chart, render, styled
from sensorcast.runs import DESCRIPTION, Run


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
    if (folder / DESCRIPTION).is_file():
        return run_page(Run.open(folder))
    if not folder.exists():
        raise UserError(f"There is no folder {folder}. Give the folder of a run or a comparison.")
    near = [path.parent for name in (COMPARISON, DESCRIPTION) for path in sorted(folder.glob(f"*/{name}"))]
    near += [folder.parent] * any((folder.parent / name).is_file() for name in (COMPARISON, DESCRIPTION))
    hint = f"Did you mean {near[0]}?" if near else "Give a folder that `fit`, `train`, `evaluate` or `compare` wrote."
    raise UserError(f"{folder} is neither a run nor a comparison: it has no {DESCRIPTION} or {COMPARISON}. {hint}")


def _html(page: Page, images: Mapping[str, bytes]) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = environment.from_string((files("sensorcast.reporting") / "page.html").read_text(encoding="utf-8"))
    inlined = {name: base64.b64encode(image).decode() for name, image in images.items()}
    return template.render(page=page, sections=[one for one in page.sections if one.blocks], images=inlined)


def _write_images(folder: Path, images: Mapping[str, bytes]) -> None:
    for name, image in images.items():
        with atomic(folder / f"{name}.png") as scratch:
            scratch.write_bytes(image)
    for path in folder.glob("*.png"):  # an earlier report's figures would pass for this one's
        if path.stem not in images and path.is_file() and MAKER.encode() in path.read_bytes()[:200]:
            path.unlink()


def report(folder: str | Path, out: str | Path | None = None) -> Path:
    """Write the page of a run or a comparison, and return its path. `NAME.html` has its PNGs in `NAME_figures/`."""
    folder = Path(folder)
    path = folder / "report.html" if out is None else Path(out)
    if path.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"The report is one page, so {path} must end in .html. Try {path / 'report.html'}.")
    with styled():
        page = _page(folder)
        charts = [block for section in page.sections for block in section.blocks if isinstance(block, Chart)]
        images = {chart.name: render(chart.figure, signed=True) for chart in charts}
    write_text(path, _html(page, images))
    _write_images(path.with_name(f"{path.stem}_figures"), images)
    return path
