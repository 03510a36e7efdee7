"""The settings of STID+. With the defaults, every optional part is off."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sensorcast.errors import UserError

SHARES = ("window_dropout", "identity_dropout", "upsets", "mixed", "generated")


@dataclass(frozen=True)
class STIDPlusSettings:
    # The data fixes these, through `STIDPlus.sizes`. `Shape` explains the last seven.
    num_nodes: int
    input_len: int
    output_len: int
    day_of_week_size: int
    fold: dict[str, int] = field(default_factory=dict)
    seconds: int = 3600
    neighbours: int = 0
    known: Sequence[int] = ()
    holidays: int = 0
    past: Sequence[int] = ()
    static: Sequence[int] = ()

    # STID's blocks, which read each window once.
    width: int = 128
    num_layer: int = 3
    dropout: float = 0.2
    kernel: str = "auto"

    # The width of the decoder, which reads each lead. With 0 there is none, and the settings below it do nothing.
    decoder_width: int = 0
    members: int = 1  # decoders, whose quantiles are averaged
    window_dropout: float = 0.0  # on what the blocks read, and on what they give the decoder
    if_node: bool = True  # whether each series has an identity
    identity_dropout: float = 0.0  # the share of training windows that are taken for a new series
    lead_noise: float = 0.0  # the deviation of the noise that training adds to what the decoder reads
    upsets: float = 0.0  # the share of training windows that are given a change of level or an outage
    mixed: float = 0.0  # the share that are mixed with another window
    generated: float = 0.0  # the share whose values are those of a generated series
    training_leads: int = 0  # how many leads each training step draws. With 0 it takes them all
    learns_weights: bool = True  # whether the weights of the past rows are learnt, or stay as they start
    time_of_year: bool = False

    def __post_init__(self) -> None:
        for name in SHARES:
            if getattr(self, name) >= 1:
                raise UserError(f"MODEL.PARAM.{name} is a share, and must be below 1, not {getattr(self, name)!r}.")
