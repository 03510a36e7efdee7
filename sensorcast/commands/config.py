"""Print a config with its defaults and changes filled in."""

from argparse import ArgumentParser, Namespace

from sensorcast.commands._options import add_config, config_changes


def add_arguments(parser: ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("--changed", action="store_true", help="leave out the keys that have their defaults")


def run(args: Namespace) -> None:
    from sensorcast.config.loading import config_text, load_config, without_defaults

    config = load_config(args.config, config_changes(args))
    print(config_text(without_defaults(config) if args.changed else config))
