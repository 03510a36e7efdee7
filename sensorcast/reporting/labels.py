"""Names and numbers as figures and pages show them."""

import math
from functools import cache

from matplotlib import font_manager

from sensorcast.data.schema import Schema, Variable
from sensorcast.data.weather import WEATHER
from sensorcast.text import one_line

FONT = "DejaVu Sans"  # ships with Matplotlib


def with_unit(name: str, variable: Variable) -> str:
    """`name`, followed by the unit of `variable` if it has one."""
    return f"{name} ({variable.unit})" if variable.unit else name


def variable_label(variable: Variable | str) -> str:
    """What `variable` measures, with its unit. A comparison records only names, of which a preset may know more."""
    if isinstance(variable, str):
        variable = next((preset for preset in WEATHER if preset.name == variable), Variable(variable))
    return with_unit(variable.quantity or variable.name, variable)


def series_label(schema: Schema, place: int) -> str:
    """The series at `place` of `schema`. Sites share theirs, which therefore go by what they measure."""
    target = schema.targets[place]
    if schema.sites:
        return variable_label(target)
    return with_unit(f"Series {target.name}" if target.name.isdigit() else target.name, target)


def zone_of(schema: Schema) -> str | None:
    """The zone that the times of `schema` are told in. The weather formats keep UTC without saying so."""
    return schema.clock.zone or ("UTC" if set(schema.targets) <= set(WEATHER) else None)


def number(value: float | None) -> str:
    """`value` to at least four significant figures."""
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
    """A user's `name` in `most` letters. One that no font has becomes its code, so that names still differ."""
    text = "".join(x if font_with(x) else x.encode("unicode_escape").decode() for x in one_line(str(name)))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"
