"""Telling a page or picture of ours, which a newer one may replace, from a user's."""

import re
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from sensorcast.reporting.canvas import INK, MAKER, STYLE, WIDTH

LARGEST_PICTURE = 2**26  # bytes
PAGE_TOP = 8192  # bytes
# The first release signed neither its pages nor the pictures of `predict`, so those are known by their look.
FIRST_PAGE_STYLE = b"<style>\nbody { margin: 0; background: #f3f5f7; color: #1f2933; font: 15px/1.5 system-ui"
TITLE_AREA = (0, 0, 300, 36)  # pixels
INKIEST = 200  # of the pixels there
INK_BLUENESS = (5, 21)  # its blue less its red, of 255. That is 20, which JPEG and WebP wash out; black has 0
INK_LIGHTEST = 55
PDF_INK = b"0.1215686275 0.1607843137 0.2 rg"


def is_our_page(path: Path) -> bool:
    """Whether `report` wrote the file at `path`."""
    try:
        with path.open("rb") as file:
            top = file.read(PAGE_TOP).replace(b"\r\n", b"\n")
    except OSError:
        return False
    return f'<meta name="generator" content="{MAKER}">'.encode() in top or FIRST_PAGE_STYLE in top


def is_signed(path: Path) -> bool:
    """Whether the picture at `path` bears our signature."""
    try:
        return path.stat().st_size < LARGEST_PICTURE and MAKER.encode() in path.read_bytes()
    except OSError:
        return False


def is_our_picture(path: Path) -> bool:
    """Whether `report` or `predict` drew the picture at `path`."""
    try:
        return is_signed(path) or (path.stat().st_size < LARGEST_PICTURE and _has_our_title(path))
    except (OSError, ValueError, zlib.error, Image.DecompressionBombError):
        return False


def _has_our_title(path: Path) -> bool:
    """Whether the picture has a title in our ink."""
    content = path.read_bytes()
    if content.startswith(b"<?xml"):
        return bool(re.search(rf"<!-- Forecast from .*\s+<g style=.fill: {INK}".encode(), content))
    if content.startswith(b"%PDF"):
        page = content.partition(b"\nstream\n")[2]
        return b"(Matplotlib" in content and PDF_INK in zlib.decompressobj().decompress(page, LARGEST_PICTURE)
    with Image.open(path) as picture:
        if picture.width != WIDTH * STYLE["savefig.dpi"]:
            return False
        pixels = np.asarray(picture.crop(TITLE_AREA).convert("RGB")).reshape(-1, 3)
    red, green, blue = pixels[np.argsort(pixels.sum(axis=1))[:INKIEST]].mean(axis=0)
    return bool(red < green < blue < INK_LIGHTEST and INK_BLUENESS[0] < blue - red < INK_BLUENESS[1])
