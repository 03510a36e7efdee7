"""What a model or a recipe may know about the data before it sees any."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Shape:
    """Its fields go into `run.json` as they are."""

    input_len: int
    output_len: int
    series: int
    slots: int = 24  # the sizes of the two calendar columns
    days: int = 7
    season: int = 24  # steps in the shortest natural cycle
    seconds: int = 3600  # in a step
    training_steps: int = 0
    stations: int = 0  # 0 for a table of sensors
    fold: dict[str, int] = field(default_factory=dict)
    neighbours: int = 0
    # For each input of a role, its number of categories, or 0 if it is a number.
    known: list[int] = field(default_factory=list)
    past: list[int] = field(default_factory=list)
    static: list[int] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)  # the series' names, where sites share them
