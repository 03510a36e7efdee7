"""Matching and showing the names in a table."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

JOIN = "/"  # between the parts of a name that is made from several cells
REMEMBERED = 4096  # names. A process that forecasts again and again sees the same ones.

_TIME = re.compile(
    r"(^| )(date|time|datetime|timestamp|stamp|ds|dt|ts|t|day|week|month|period|epoch|unix|unixtime|utc|yyyymmdd"
    r"|datum|zeit|zeitstempel|fecha|horodatage|日期|时间)( |$)"
)
_ID = re.compile(r"(.* )?(id|series|sensor|station|meter|site|store|item|sku|device|name|variable|tag|symbol|ticker)")


def name_key(name: object) -> str:
    """A name without its letter case and its surrounding or repeated spaces."""
    return fold(tidy(name))


@lru_cache(REMEMBERED)
def fold(tidied: str) -> str:
    return unicodedata.normalize("NFKC", tidied).casefold()


def tidy(name: object) -> str:
    """A name as it is shown: single spaces, and accents composed, which macOS stores apart."""
    return _tidy(str(name))


@lru_cache(REMEMBERED)
def _tidy(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.replace("\0", "").split()))


def words(name: str) -> str:
    """`MeterID`, `meter_id` and `Meter ID` all give "meter id"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).casefold()


def suggests_time(name: str) -> bool:
    return bool(_TIME.search(words(name)))


def suggests_id(name: str) -> bool:
    return bool(_ID.fullmatch(words(name)))


def natural_order(name: str) -> list[str | int]:
    """A sort key that puts s2 before s10."""
    return [int(part) if odd % 2 else part for odd, part in enumerate(re.split(r"(\d+)", name.casefold()))]


def listing(names: Sequence[object], most: int = 5) -> str:
    shown = ", ".join(repr(str(name)) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
