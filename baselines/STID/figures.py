"""The report's figures for STID and STID+: what the three identities have learnt."""

from typing import Any

import numpy as np
import torch
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator
from torch import nn

from sensorcast.data.clock import DAY
from sensorcast.reporting.blocks import Block, Note
from sensorcast.reporting.canvas import BLUE, INK, RAMP, VERMILION, Chart, legend, line_style, panels
from sensorcast.reporting.labels import drawable
from sensorcast.reporting.scored import Scored, unit_of
from sensorcast.reporting.worst import ranked
from sensorcast.runs import Run

from .arch.plus import STIDPlus

WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
FEWEST_SERIES = 3  # fewer points always look the same
FEWEST_FOR_TSNE = 5
MOST_FOR_TSNE = 1000  # its time grows faster than the number of points
MOST_NAMED = 20
WORST_NAMED = 5
HALO = [withStroke(linewidth=3, foreground="white")]  # keeps a name legible over dots


def components(table: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows' first principal components, and each one's share of the variance. Absent ones are zero."""
    left, sizes, _ = np.linalg.svd(table - table.mean(0), full_matrices=False)
    spare = max(0, count - len(sizes))
    shares = sizes**2 / ((sizes**2).sum() or 1)
    return np.pad(left * sizes, ((0, 0), (0, spare)))[:, :count], np.pad(shares, (0, spare))[:count]


def _plane(table: np.ndarray) -> tuple[np.ndarray, str]:
    points = components(table, 2)[0]
    if len(table) < FEWEST_FOR_TSNE or not points.any():
        return points, "principal components"
    from sklearn.manifold import TSNE

    tsne = TSNE(perplexity=min(30, (len(table) - 1) / 3), init=1e-4 * points / points[:, 0].std(), random_state=0)
    return tsne.fit_transform(table / table.std()), "t-SNE"


def _nodes(run: Run, table: np.ndarray) -> Chart:
    shown = np.sort(np.random.default_rng(0).permutation(len(table))[:MOST_FOR_TSNE])
    points, method = _plane(table[shown])
    x, y = points.T
    figure, (axes,) = panels(f"Node identities ({method})", height=4.8 if len(shown) > MOST_NAMED else 2.8)
    look: dict[str, Any] = {"s": float(np.clip(9000 / len(shown), 14, 70)), "edgecolors": INK, "linewidths": 0.4}
    axes.scatter(x, y, color="white", **look)  # a series without a score stays blank
    caption = "Each dot is a series. Series that lie close together have similar identities."
    named = list(range(len(shown)))
    if splits := Scored.splits(run):
        errors = splits[0].by_series[shown]
        dots = axes.scatter(x, y, c=errors, cmap=RAMP, **look)
        figure.colorbar(dots, label=f"MAE on {splits[0].words} ({unit_of(run)})", pad=0.01, aspect=30)
        if len(shown) > MOST_NAMED:
            named = ranked(errors)[:WORST_NAMED].tolist()
            caption += " Those with the largest errors are named."
    for place in named if len(named) <= MOST_NAMED else ():
        name = drawable(run.series[shown[place]], 20)
        axes.annotate(name, points[place], (0, 6), textcoords="offset points", ha="center", path_effects=HALO)
    axes.set(xticks=[], yticks=[], xmargin=0.08, ymargin=0.12)
    axes.spines[:].set_visible(True)
    if len(shown) < len(table):
        caption += f" These are a random {len(shown):,} of {len(table):,}."
    return Chart("node_identities", figure, caption)


def _times(run: Run, table: np.ndarray) -> Chart:
    clock = run.clock
    places = np.arange(len(table))
    if clock.seconds < DAY:
        cycle = "day"
        label = "Hour of the day"
        x = (places * clock.sizes[0] / len(table) + clock.first_slot) % clock.sizes[0] * clock.seconds / 3600
    else:
        cycle = "year"
        label = "Month" if clock.sizes[0] == 12 else "Week of the year"
        x = (places + 1).astype(float)
    order = np.argsort(x)
    points, shares = components(table[order], 3)
    figure, (axes,) = panels(f"Time-of-{cycle} identities")
    entries = []
    for place, (values, share) in enumerate(zip(points.T, shares, strict=True)):
        line = axes.plot(x[order], values, linewidth=1.3, zorder=5 - place, **line_style(place, len(x)))[0]
        entries.append((line, f"Component {place + 1} ({share:.0%} of variance)"))
    axes.set(xlabel=f"{label} at the last input step", ylabel="Principal component")
    axes.xaxis.set_major_locator(MaxNLocator(10, steps=[1, 3, 5, 10], integer=True))
    legend(figure, entries)
    caption = f"The three directions in which the identity varies most over the {cycle}. Their signs are arbitrary."
    return Chart("time_identities", figure, caption)


def _weekdays(run: Run, table: np.ndarray) -> Chart:
    names = WEEKDAYS[: 5 if run.clock.freq == "B" else 7]
    table = table[(np.arange(len(names)) - run.clock.first_weekday) % 7]  # Monday first
    figure, (plane, matrix) = panels("Weekday identities", 2, height=3.3)
    points, shares = components(table, 2)
    for day, (name, point) in enumerate(zip(names, points, strict=True)):
        plane.plot(*point, "s" if day >= 5 else "o", color=VERMILION if day >= 5 else BLUE, markersize=7)
        plane.annotate(name, point, (6, 3), textcoords="offset points")
    x, y = (f"Component {place + 1} ({share:.0%} of variance)" for place, share in enumerate(shares))
    plane.set(title="Principal components", xlabel=x, ylabel=y, xmargin=0.12, ymargin=0.12)
    distances = np.linalg.norm(table[:, None] - table, axis=-1)
    np.fill_diagonal(distances, np.nan)  # zeros would use up the colours
    image = matrix.imshow(distances, cmap=RAMP, aspect="auto")
    matrix.set_xticks(range(len(names)), names)
    matrix.set_yticks(range(len(names)), names)
    matrix.set_title("Distance between days")
    matrix.grid(False)
    figure.colorbar(image)
    caption = "Days that the model treats alike lie close together. The day is that of the last input step."
    return Chart("weekday_identities", figure, caption)


def _time_table(model: nn.Module, slots: int) -> torch.Tensor | None:
    """STID+ has harmonics in place of a table, so they are evaluated at each slot."""
    if not isinstance(model, STIDPlus):
        return getattr(model, "time_in_day_emb", None)
    return model.time_identity(torch.arange(slots) / slots)


def figures(run: Run) -> list[Block]:
    """A chart for each identity that the data of `run` lets vary."""
    model = run.load_model()
    slots, days = run.clock.sizes
    identities: list[tuple[str, Any, Any]] = []
    needs_no_node = isinstance(model, STIDPlus) and not model.settings.if_node
    if len(run.series) >= FEWEST_SERIES and not needs_no_node:
        identities.append(("node", _nodes, model.node_emb))
    if slots > 1:
        identities.append(("time", _times, _time_table(model, slots)))
    if days == len(WEEKDAYS):
        identities.append(("weekday", _weekdays, model.day_in_week_emb))
    blocks: list[Block] = []
    for name, draw, table in identities:
        if not isinstance(table, torch.Tensor):
            blocks.append(Note(f"The {name} identity is switched off in this run."))
        elif draw is not _weekdays or len(table) == days:
            blocks.append(draw(run, table.detach().double().numpy()))
    return blocks
