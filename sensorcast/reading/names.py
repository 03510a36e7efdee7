"""Matching and showing the names in a table."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

JOIN = "/"  # between the parts of a name that is made from several cells
REMEMBERED = 2**14  # names. A process that forecasts again and again sees the same ones.

_TIME = re.compile(
    r"(^| )(date|time|datetime|timestamp|stamp|ds|dt|ts|t|day|week|month|period|epoch|unix|unixtime|utc|yyyymmdd"
    r"|datum|zeit|zeitstempel|fecha|horodatage|日期|时间)( |$)"
)
_ID = re.compile(r"(.* )?(id|series|sensor|station|meter|site|store|item|sku|device|name|variable|tag|symbol|ticker)")
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")


@lru_cache(REMEMBERED, typed=True)
def tidy(name: object) -> str:
    """A name as it is shown: single spaces, and accents composed, which macOS stores apart."""
    return unicodedata.normalize("NFC", " ".join(str(name).replace("\0", "").split()))


@lru_cache(REMEMBERED, typed=True)
def name_key(name: object) -> str:
    """A name without its letter case and its surrounding or repeated spaces."""
    return unicodedata.normalize("NFKC", tidy(name)).casefold()


def respell(names: list[str], spellings: Sequence[str]) -> list[str]:
    """`names`, each written as it is in `spellings`. Letter case is ignored only where one name fits one spelling."""
    exact = set(spellings)
    strangers = [name for name in names if name not in exact]
    if not strangers:
        return names
    unused = exact.difference(names)
    wanted = Counter(map(name_key, strangers))
    offered = Counter(map(name_key, spellings))
    by_key = {name_key(one): one for one in unused if wanted[name_key(one)] == offered[name_key(one)] == 1}
    return [name if name in exact else by_key.get(name_key(name), name) for name in names]


@lru_cache(REMEMBERED)
def words(name: str) -> str:
    """`MeterID`, `meter_id` and `Meter ID` all give "meter id"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).casefold()


def suggests_time(name: str) -> bool:
    return bool(_TIME.search(words(name)))


def suggests_id(name: str) -> bool:
    return bool(_ID.fullmatch(words(name)))


def is_whole_number(name: str) -> bool:
    """Whether a name survives being turned into an integer, as 007 does not."""
    return bool(_WHOLE_NUMBER.fullmatch(name))


def natural_order(name: str) -> tuple[list[str | int], str, str]:
    """A sort key that puts s2 before s10."""
    key = name_key(name)
    parts = re.split(r"(\d{1,100})", key)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], key, name


def listing(names: Sequence[object], most: int = 5) -> str:
    """The first `most` of `names`, quoted, and how many more there are."""
    shown = ", ".join(repr(str(name)) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
