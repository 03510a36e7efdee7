"""Score a checkpoint."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sensorcast.commands._gpus import spread_over_gpus
from sensorcast.commands._options import Once, add_config, config_changes


def add_arguments(parser: ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument(
        "-ckpt", "--checkpoint", action=Once, type=Path, required=True, help="a checkpoint, or a run folder"
    )
    parser.add_argument("-d", "--device_type", "--device-type", choices=("cpu", "gpu"))
    parser.add_argument("-b", "--batch_size", "--batch-size", type=int)
    parser.add_argument("--split", choices=("val", "test"))
    parser.add_argument("--rounds", type=int, help="chain this many forecasts")
    parser.add_argument("--members", type=int, help="an ensemble anchored on this many past periods")
    parser.add_argument("--hide", type=float, metavar="SHARE", help="hide this share of the look-back, such as 0.4")
    parser.add_argument("--out", type=Path, metavar="RUN")
    parser.add_argument("--save-results", action="store_true", help="write the forecasts as .npy files")


def run(args: Namespace) -> None:
    from sensorcast.config import load_config
    from sensorcast.runners import launch

    config = load_config(args.config, config_changes(args))
    args.gpus = "cpu" if args.device_type == "cpu" else args.gpus
    spread_over_gpus(args)
    launch.evaluate(config, args.checkpoint, args.out, args.gpus)
