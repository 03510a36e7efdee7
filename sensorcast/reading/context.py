"""What the stages of one reading share: what was said about the data, and what has been understood."""

from dataclasses import replace
from functools import cached_property
from typing import Any

from sensorcast.reading.expected import Expected
from sensorcast.reading.names import JOIN, name_key
from sensorcast.reading.options import NO_OPTIONS, ReadOptions


def _number(marker: str) -> float | None:
    try:
        return float(marker.replace(",", "."))
    except ValueError:
        return None


class Reading:
    """`options` are what the user says now, and `hints` what the fit settled, which this data may overrule."""

    def __init__(self, options: ReadOptions = NO_OPTIONS, expected: Expected | None = None) -> None:
        self.expected = expected
        self.hints = expected.options if expected else NO_OPTIONS
        self.options = options
        if expected:
            # These describe the data, not how one file was saved, so they hold for every file of a run.
            self.options = replace(
                options,
                missing=tuple(dict.fromkeys(self.hints.missing + options.missing)),
                keep_outliers=options.keep_outliers or self.hints.keep_outliers,
                duplicates=options.duplicates or self.hints.duplicates,
                resample=options.resample or self.hints.resample,
            )
        spelt = {marker: _number(marker) for marker in self.options.missing}
        self.gap_words = [marker for marker, number in spelt.items() if number is None]
        self.gap_numbers = [number for number in spelt.values() if number is not None]
        self.header: bool | None = None  # whether the first row holds names, if the format says
        self.notes: list[str] = []
        self._choices: dict[str, Any] = {"start": None, "freq": None}

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:  # several files may each give the same one
            self.notes.append(sentence)

    def settle(self, **choices: Any) -> None:
        """Record options that the data has decided, so that the run remembers them."""
        self._choices |= choices

    @property
    def settled(self) -> ReadOptions:
        return replace(self.options, **self._choices)

    @cached_property
    def _run_names(self) -> set[str]:
        if not self.expected:
            return set()
        names = self.expected.schema.sites or self.expected.schema.series
        ids = [name.rpartition(JOIN)[0] for name in names if JOIN in name]  # "hall", of the series "hall/kw"
        return {name_key(name) for name in (*names, *ids)}

    def share_known(self, names: list[str]) -> float:
        """The share of `names` that are the run's stations or series."""
        return sum(name_key(name) in self._run_names for name in names) / max(len(names), 1)
