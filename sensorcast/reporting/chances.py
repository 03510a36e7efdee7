"""How good a quantile model's chances of an extreme are."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sensorcast.metrics.extremes import RARITIES
from sensorcast.reporting.canvas import GREY, Chart, legend, line_style, panels, say
from sensorcast.reporting.labels import drawable
from sensorcast.reporting.scored import Scored

FEWEST_CASES = 20  # a band with fewer is noise
Draw = Callable[[Axes, int, int, dict[str, Any]], Artist | None]  # also given the group, the rarity and the look


def _figure(scored: Scored, title: str, diagonal: str, draw: Draw, **axis: Any) -> Figure | None:
    """A panel for each rarity, with a line for each station variable or one for all series. None if all are empty."""
    groups = {0: "All series"}
    if "variables" in scored.metrics:
        targets = enumerate(scored.run.schema.targets)
        groups = {group: target.quantity or target.name for group, target in targets if not target.circular}
    figure, grid = panels(f"{title}, {scored.words}", len(RARITIES), height=3.6)
    entries: list[tuple[Artist, str]] = []
    even = np.linspace(0, 1, 101) ** 2
    for rarity, axes in enumerate(grid):
        guide = axes.plot(even, even, color=GREY, linewidth=1, linestyle="--")[0]
        lines = [(draw(axes, group, rarity, line_style(place, 1)), groups[group]) for place, group in enumerate(groups)]
        drawn = [(line, drawable(label)) for line, label in lines if line]
        if not drawn:
            say(axes, "Too few cases to draw")
        entries += drawn
        axes.set(title=f"Above the {RARITIES[rarity]:g}th percentile", **axis)
        axes.set(xlim=(0, 1), ylim=(0, 1.02))
        for side in (axes.xaxis, axes.yaxis):
            side.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    legend(figure, [*entries, (guide, diagonal)])
    return figure if entries else None


def reliability(scored: Scored) -> list[Chart]:
    """The chances that `scored` gave against how often the events happened, if there are enough cases."""

    def draw(axes: Axes, group: int, rarity: int, look: dict[str, Any]) -> Artist | None:
        bands = scored.errors["reliability"][group, rarity]
        cases, events, chances = bands[:, bands[0] >= FEWEST_CASES]
        return axes.plot(chances / cases, events / cases, clip_on=False, **look)[0] if len(cases) else None

    labels = {"xlabel": "Forecast chance", "ylabel": "How often it happened"}
    caption = (
        "An event is a value above that percentile of its own series' training data. Below the diagonal, the chances "
        f"were too high. Bands of chance with under {FEWEST_CASES} cases are left out."
    )
    figure = _figure(scored, "Reliability", "Perfectly reliable", draw, **labels)
    return [Chart("reliability", figure, caption)] if figure else []


def _warning_point(scores: Mapping[str, Any], rarity: float, calm: float, events: float) -> tuple[float, float]:
    hits, bias = (scores[f"warning_{name}_{rarity:g}"] for name in ("hit_rate", "frequency_bias"))
    return (bias - hits) * events / calm, hits


def _root(shares: Any) -> Any:
    return np.sqrt(np.maximum(shares, 0))


def hits_and_false_alarms(scored: Scored) -> list[Chart]:
    """How well `scored` tells events from calm times, if it had any events."""

    def draw(axes: Axes, group: int, rarity: int, look: dict[str, Any]) -> Artist | None:
        calm, events = np.pad(scored.errors["roc"][group, rarity], ((0, 0), (1, 0)))
        if not (calm[-1] and events[-1]):
            return None
        metrics = scored.metrics
        scores = metrics["variables"][scored.run.series[group]] if "variables" in metrics else metrics["overall"]
        axes.plot(*_warning_point(scores, RARITIES[rarity], calm[-1], events[-1]), markersize=7, **look)
        look["markevery"] = []  # the legend still shows the marker
        return axes.plot(calm / calm[-1], events / events[-1], **look)[0]

    labels = {"xlabel": "False-alarm rate (square-root scale)", "ylabel": "Hit rate"}
    figure = _figure(scored, "Hit rate against false alarms", "No skill", draw, **labels)
    if figure is None:
        return []
    for axes in figure.axes:
        formatter = axes.xaxis.get_major_formatter()
        axes.set_xscale("function", functions=(_root, np.square))
        axes.set_xticks([0, 0.01, 0.05, 0.1, 0.25, 0.5, 1])
        axes.xaxis.set_major_formatter(formatter)
    caption = (
        "Along a curve, warnings are given at ever lower chances. The false-alarm rate is the share of non-events that "
        "got a warning. The marker is the run's own rule, which validation data, if there is any, tunes to warn as "
        "often as events happen."
    )
    return [Chart("hits_and_false_alarms", figure, caption)]
