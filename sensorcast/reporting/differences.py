"""How far each model of a comparison is from the best."""

from collections.abc import Mapping, Sequence
from typing import Any

from sensorcast.reporting.canvas import BLUE, GREY, INK, Chart, legend, panels
from sensorcast.reporting.labels import drawable


def differences(ranked: Sequence[Mapping[str, Any]], score: str, units: str) -> list[Chart]:
    """The chart of the `ranked` rows, best first, whose differences are in `score`, which has these `units`."""
    rows = [row for row in ranked if row["difference"]]
    if not rows:
        return []
    title = f"{score} above the best model's ({drawable(ranked[0]['label'])}), with 95% intervals"
    figure, (axes,) = panels(title, height=0.4 + 0.32 * len(rows))
    entries = []
    look: dict[str, Any]
    for place, row in enumerate(rows):
        value, low, high = (row["difference"][key] for key in ("value", "low", "high"))
        if low is None:
            label, look = "Too few windows for an interval", {"marker": "x", "color": GREY}
        elif low > 0:
            label, look = "Worse than the best", {"marker": "o", "color": BLUE}
        else:
            label, look = "The interval includes zero", {"marker": "o", "color": BLUE, "markerfacecolor": "white"}
        if low is not None:
            axes.plot([low, high], [place, place], color=BLUE, marker="|", markersize=10)
        entries.append((axes.plot(value, place, markersize=6, linestyle="none", **look)[0], label))
    axes.axvline(0, color=INK, linewidth=1)
    axes.set_yticks(range(len(rows)), [drawable(row["label"], 40) for row in rows])
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel=drawable(f"Difference in {score} ({units})", 80))
    legend(figure, entries)
    caption = "Where an interval includes zero, these windows do not tell that model from the best."
    return [Chart("differences", figure, caption)]
