"""What a run learns of each series and input before any model sees them, beyond the targets' scaling."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from sensorcast.data.panel import Panel
from sensorcast.data.schema import Variable
from sensorcast.data.statistics import Scaling, own_scaling

NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Profile:
    scalings: Mapping[str, Scaling] = field(default_factory=dict)  # by input: one entry a series, or one for all
    first_negative: np.ndarray | None = None  # (site, series) seconds from 1970 of the first negative value, or NEVER
    nearby: np.ndarray | None = None  # (series, count): each series' nearest others, and -1 for none
    # (series,) The scale of a series that starts after the training period comes from its first values. Until this
    # step they are gaps, so that no forecast knows of them beforehand.
    first_usable: np.ndarray | None = None

    def to_arrays(self) -> dict[str, np.ndarray]:
        """What `predict` needs. Inputs go by their place in `scalings`, since a name may be any text."""
        arrays = {"inputs": np.array(list(self.scalings), str)}
        for place, scaling in enumerate(self.scalings.values()):
            arrays[f"scaling_{place}"] = np.stack([scaling.mean, scaling.std])
        optional = {"first_negative": self.first_negative, "nearby": self.nearby}
        return arrays | {name: array for name, array in optional.items() if array is not None}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Profile":
        scalings = {name: Scaling(*arrays[f"scaling_{place}"]) for place, name in enumerate(arrays["inputs"].tolist())}
        return cls(scalings, arrays.get("first_negative"), arrays.get("nearby"))


def input_scaling(variable: Variable, values: np.ndarray) -> Scaling:
    """From (site, step, series) values. Categories keep their codes, and a series with no value takes the others'."""
    if variable.categories:
        return Scaling(np.zeros(1), np.ones(1))
    own = own_scaling(values)
    pooled = own_scaling(values.reshape(1, -1, 1))
    seen = np.isfinite(values).any(axis=(0, 1))
    return Scaling(np.where(seen, own.mean, pooled.mean), np.where(seen, own.std, pooled.std))


def input_scalings(panel: Panel, stop: int) -> dict[str, Scaling]:
    """The scaling of every input over steps [0, stop), and of every static variable."""
    training = panel.between(0, stop)
    found = {one.name: input_scaling(one, panel.inputs[one.name][:, training]) for one in panel.schema.inputs}
    return found | {
        one.name: input_scaling(one, panel.static[one.name].reshape(1, -1, 1)) for one in panel.schema.attributes
    }


def first_negative(panel: Panel) -> np.ndarray:
    """As in `Profile`. A forecast compares it with its own origin, so later values change nothing."""
    seconds = panel.times.astype(np.int64)
    zero = (-panel.schema.levels).astype(np.float32)
    found = np.full((len(panel.values), len(panel.series)), NEVER)
    for site in range(len(found)):
        values, observed = panel.block(site)
        negative = (values < zero) & observed
        series = np.flatnonzero(negative.any(axis=0))
        found[site, series] = seconds[negative[:, series].argmax(axis=0)]
    return found


def padded(table: np.ndarray, shape: tuple[int, ...], filler: int) -> np.ndarray:
    """`table`, cut or filled to `shape`."""
    whole = np.full(shape, filler, table.dtype)
    rows, columns = np.minimum(shape, table.shape)
    whole[:rows, :columns] = table[:rows, :columns]
    return whole
