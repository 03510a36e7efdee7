"""Names and numbers as figures and pages show them."""

import math
from functools import cache

from matplotlib import font_manager

from sensorcast.text import one_line

FONT = "DejaVu Sans"  # ships with Matplotlib
VARIABLES = {
    "TMP": ("Temperature", "°C"),
    "DEW": ("Dew point", "°C"),
    "WND_ANGLE": ("Wind direction", "°"),
    "WND_RATE": ("Wind speed", "m/s"),
    "SLP": ("Sea-level pressure", "hPa"),
}


def variable_label(name: str) -> str:
    return "{} ({})".format(*VARIABLES[name]) if name in VARIABLES else name


def is_direction(variable: str) -> bool:
    return variable in VARIABLES and VARIABLES[variable][1] == "°"


def number(value: float | None) -> str:
    """At least four significant figures."""
    if value is None or not math.isfinite(value):
        return "undefined"
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 or value == 0 else f"{value:#.4g}"


@cache
def font_with(letter: str) -> str | None:
    """An installed font that can draw `letter`."""
    upright = (font for font in font_manager.fontManager.ttflist if font.style == "normal")
    for font in sorted(upright, key=lambda font: (font.name != FONT, "Sans" not in font.name, font.name)):
        if "lastresort" in font.name.lower().replace(" ", ""):  # it has a placeholder for every letter
            continue
        try:
            if font_manager.get_font(font.fname).get_char_index(ord(letter)):
                return font.name
        except (OSError, RuntimeError):
            continue
    return None


def drawable(name: object, most: int = 32) -> str:
    """A user's name for a figure. A letter that no font has becomes its code, so that names still differ."""
    text = "".join(x if font_with(x) else x.encode("unicode_escape").decode() for x in one_line(str(name)))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"
