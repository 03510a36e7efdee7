"""`compare` and `study`, as the commands and the Python API both call them."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from sensorcast.comparing import tables
from sensorcast.comparing.planning import Planner, entries_for
from sensorcast.comparing.running import run_all
from sensorcast.comparing.summary import COMPARISON, summarise
from sensorcast.config.schema import COUNT
from sensorcast.errors import UserError, unknown
from sensorcast.families import Entry, families
from sensorcast.files import write_json
from sensorcast.runners.hardware import gpu_ids
from sensorcast.runs import slug

log = logging.getLogger("sensorcast")
Source = str | Path | Mapping[str, Any]


@dataclass(frozen=True, repr=False)
class Comparison:
    folder: Path
    facts: dict[str, Any]  # the content of comparison.json

    @property
    def table(self) -> pd.DataFrame:
        """One row for each model, best first within its group, with means over seeds."""
        return tables.frame(self.facts)

    def require_all(self) -> "Comparison":
        if failures := tables.failures(self.facts):
            raise UserError(" ".join([*failures, f"The other results are in {self.folder}."]))
        return self

    def __repr__(self) -> str:
        return tables.terminal(self.facts)


def _carry_out(
    planner: Planner,
    entries: Sequence[Entry],
    out: Path,
    seeds: int,
    gpus: str | None,
    published: bool,
    name: str | None = None,
    about: str | None = None,
) -> Comparison:
    if not COUNT.holds(seeds):
        raise UserError(f"--seeds must be {COUNT.words}, not {seeds!r}.")
    if len(gpu_ids(gpus)) > 1:
        raise UserError("A comparison runs one model at a time on one GPU. Name one with --gpus.")
    plans = planner.plan(entries)
    folder = out / slug(name) if name else out
    outcomes = run_all(plans, out, seeds, gpus)
    facts = summarise(plans, outcomes, planner.base, folder, seeds, published) | {"study": name, "about": about}
    write_json(folder / COMPARISON, facts)
    tables.write_all(facts, folder)
    log.info("\n%s\n\nThe results are in %s", tables.terminal(facts), folder)
    return Comparison(folder, facts)


def compare(
    config: Source,
    models: Sequence[Any],
    out: str | Path,
    seeds: int = 3,
    changes: Mapping[str, Any] | None = None,
    gpus: str | None = None,
    published: bool = False,
) -> Comparison:
    """Train and score `models` on the data, and with the budget, of `config`. Finished runs in `out` are reused."""
    entries = entries_for([models] if isinstance(models, str) else models)
    return _carry_out(Planner(config, changes or {}), entries, Path(out), seeds, gpus, published)


def study(
    name: str,
    out: str | Path,
    seeds: int = 3,
    changes: Mapping[str, Any] | None = None,
    gpus: str | None = None,
    published: bool = False,
    config: Source | None = None,
) -> Comparison:
    """One of a family's studies, such as `STID/ablation`. Its results go in a folder of its name under `out`."""
    known = {f"{owner}/{key}": one for owner, family in families().items() for key, one in family.studies.items()}
    if name not in known:
        raise unknown("study", name, known)
    planner = Planner(config or known[name].config, changes or {})
    entries = known[name].variants(planner.base)
    return _carry_out(planner, entries, Path(out), seeds, gpus, published, name, known[name].about)
