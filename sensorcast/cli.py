"""The `sensorcast` command. Nothing heavy is imported until a command runs."""

import argparse
import logging
import os
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module

from sensorcast import commands
from sensorcast.errors import UserError


def build_parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser("sensorcast", description="STID and TSSM forecasters for BasicTS.")
    choices = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    names = [module.name for module in pkgutil.iter_modules(commands.__path__) if not module.name.startswith("_")]
    for name in names:
        command = import_module(f"{commands.__name__}.{name}")
        parser = choices.add_parser(name, help=command.__doc__, description=command.__doc__)
        parser.set_defaults(carry_out=command.run)
        command.add_arguments(parser)
    return top


def log_handlers(args: argparse.Namespace) -> list[logging.Handler]:
    """News goes to standard output, unless a forecast does, and warnings to standard error."""
    news = logging.StreamHandler(sys.stderr if args.command == "predict" and not args.out else sys.stdout)
    news.addFilter(lambda record: record.levelno < logging.WARNING)
    warnings = logging.StreamHandler(sys.stderr)
    warnings.setLevel(logging.WARNING)
    return [news, warnings]


def main(argv: Sequence[str] | None = None) -> None:
    argv = list(sys.argv[1:] if argv is None else argv)
    args = build_parser().parse_args(argv, argparse.Namespace(argv=argv))
    if getattr(args, "data_dir", None):
        os.environ["SENSORCAST_DATA"] = str(args.data_dir)
    log, handlers = logging.getLogger("sensorcast"), log_handlers(args)
    level = log.level
    log.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    log.handlers += handlers
    try:
        args.carry_out(args)
    except UserError as error:
        print(f"sensorcast: {error}", file=sys.stderr)
        sys.exit(2)
    except BrokenPipeError:  # as in `predict ... | head`. Python would fail again in flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except KeyboardInterrupt:
        print("sensorcast: Interrupted. The same command resumes.", file=sys.stderr)
        sys.exit(130)
    finally:
        log.setLevel(level)
        log.handlers = [handler for handler in log.handlers if handler not in handlers]
