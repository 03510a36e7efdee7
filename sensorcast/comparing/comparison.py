"""`compare` and `study`, as the commands and the Python API both call them."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from sensorcast.comparing import documents, records, tables
from sensorcast.comparing.planning import Plan, Planner, Source, entries_for
from sensorcast.comparing.running import require_count, require_one_device, run_all
from sensorcast.comparing.summary import COMPARISON, FORMAT, Contest, ranked_split, summarise
from sensorcast.config.loading import load_config
from sensorcast.data.panel import Panel
from sensorcast.errors import UserError, unknown
from sensorcast.families import Entry, families
from sensorcast.files import OutputFolder, json_text, read_json
from sensorcast.models.registry import is_config
from sensorcast.runs import slug

log = logging.getLogger("sensorcast")
RESULTS = {
    COMPARISON: json_text,
    "results.csv": records.csv,
    "results.md": documents.markdown,
    "results.tex": documents.latex,
}


@dataclass(frozen=True, repr=False)
class Comparison:
    folder: Path
    facts: dict[str, Any]  # the content of comparison.json

    @property
    def table(self) -> pd.DataFrame:
        """One row for each model, best first within its group, with means over seeds."""
        return records.frame(self.facts)

    def require_all(self) -> "Comparison":
        """Raise `UserError` if any model failed."""
        if failures := tables.failures(self.facts):
            raise UserError(" ".join([*failures, f"The other results are in {self.folder}."]))
        return self

    def __repr__(self) -> str:
        return documents.terminal(self.facts)


def _results_folder(folder: Path) -> OutputFolder:
    """The first release kept no checksums, and always wrote its three tables beside comparison.json."""
    with suppress(UserError):
        facts = read_json(folder / COMPARISON)
        if isinstance(facts, dict) and facts.get("format") == FORMAT and "groups" in facts:
            return OutputFolder(folder, inherited=RESULTS)
    return OutputFolder(folder)


def _carry_out(
    planned: Sequence[tuple[Planner, list[Plan]]],
    out: Path,
    seeds: int,
    gpus: str | None,
    published: bool,
    name: str | None = None,
    about: str | None = None,
) -> Comparison:
    require_count("--seeds", seeds)
    require_one_device(gpus)
    ranked_split([plan for _, plans in planned for plan in plans])  # refuses now what could not be ranked later
    folder = out / slug(name) if name else out
    _results_folder(folder).require_free(*RESULTS)
    contests = []
    for planner, plans in planned:
        if len(planned) > 1:
            log.info("%s, %d steps ahead", planner.base.DATASET.NAME, planner.base.DATASET.PARAM.output_len)
        contests.append(Contest(planner.base, plans, run_all(plans, out, seeds, gpus)))
    facts = summarise(contests, folder, seeds, published) | {"study": name, "about": about}
    results = _results_folder(folder)
    for file, render in RESULTS.items():
        results.write_text(file, render(facts))
    log.info("\n%s\n\nThe results are in %s", documents.terminal(facts), folder)
    return Comparison(folder, facts)


def _planners(
    sources: Sequence[Source], horizons: Sequence[int] | None, changes: Mapping[str, Any]
) -> list[list[Planner]]:
    """For each config, a planner for each horizon."""
    lengths: list[dict[str, int]] = [{}]
    if horizons:
        for horizon in horizons:
            require_count("Each of --horizons", horizon)
        if any(key.endswith(".output_len") for key in changes):
            raise UserError("--horizons sets the output length, and so does --set. Leave one out.")
        lengths = [{"DATASET.PARAM.output_len": horizon} for horizon in dict.fromkeys(horizons)]
    panels: dict[str, Panel] = {}
    return [[Planner(source, {**changes, **length}, panels) for length in lengths] for source in sources]


def _places(entry: Entry, datasets: Sequence[str]) -> Sequence[int]:
    """The base configs beside which a model runs. A config has data of its own, so it runs only beside that."""
    if len(datasets) == 1 or not is_config(entry.model):
        return range(len(datasets))
    own = load_config(entry.model).DATASET.NAME
    return [place for place, dataset in enumerate(datasets) if dataset == own] or [0]


def compare(
    config: Source | Sequence[Source],
    models: Sequence[Any],
    out: str | Path,
    seeds: int = 3,
    changes: Mapping[str, Any] | None = None,
    gpus: str | None = None,
    published: bool = False,
    *,
    horizons: Sequence[int] | None = None,
    own_budget: Sequence[str] = (),
) -> Comparison:
    """Train and score several models on the same windows, and with the same budget.

    Args:
        config: the base config, or a list of them. Each gives a data set, its scores and the budget.
        models: names, config files, classes or `path.py:Class`.
        out: the folder for the runs and the results. Finished runs in it are reused.
        seeds: how many times each model is trained.
        changes: dotted config keys for every model, as for `--set`.
        gpus: one CUDA device, or "cpu".
        published: whether to list published figures beside ours.
        horizons: output lengths at which to compare, in place of each config's own.
        own_budget: the models that keep the epochs and batch size of their own configs.
    """
    sources = [config] if isinstance(config, str | Path | Mapping) else list(config)
    entries = entries_for([models] if isinstance(models, str) else models)
    if not entries or not sources:
        raise UserError("There is no model to compare, or no config. Name them with --models and -c.")
    labels = {str(entry.model): entry.label for entry in entries}
    labels |= {entry.label: entry.label for entry in entries}
    keeping = [str(name) for name in ([own_budget] if isinstance(own_budget, str) else own_budget)]
    for name in keeping:
        if name not in labels:
            raise unknown("model in --own-budget", name, labels)

    by_config = _planners(sources, horizons, changes or {})
    datasets = [planners[0].base.DATASET.NAME for planners in by_config]
    places = [_places(entry, datasets) for entry in entries]
    planned = []
    for place, planners in enumerate(by_config):
        present = [entry for entry, its_places in zip(entries, places, strict=True) if place in its_places]
        if not present:
            raise UserError(f"Every model is a config for other data than {datasets[place]}. Leave that -c out.")
        planned += [(planner, planner.plan(present, [labels[name] for name in keeping])) for planner in planners]
    return _carry_out(planned, Path(out), seeds, gpus, published)


def study(
    name: str,
    out: str | Path,
    seeds: int = 3,
    changes: Mapping[str, Any] | None = None,
    gpus: str | None = None,
    published: bool = False,
    config: Source | None = None,
) -> Comparison:
    """Run one of a family's studies.

    Args:
        name: such as `STID/ablation`. The results go in a folder of that name under `out`.
        config: a base config in place of the study's own.
        out, seeds, changes, gpus, published: as for `compare`.
    """
    known = {f"{owner}/{key}": one for owner, family in families().items() for key, one in family.studies.items()}
    if name not in known:
        raise unknown("study", name, known)
    planner = Planner(config or known[name].config, changes or {})
    plans = planner.plan(known[name].entries(planner.base))
    return _carry_out([(planner, plans)], Path(out), seeds, gpus, published, name, known[name].about)
