"""The `sensorcast` command. Nothing heavy is imported until a command runs."""

import argparse
import io
import logging
import os
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module

from sensorcast import commands
from sensorcast.errors import UserError
from sensorcast.installed import prefer_installed_basicts, require_basicts

EXIT_USER_ERROR = 2
EXIT_INTERRUPTED = 130  # as a shell reports SIGINT and SIGPIPE
EXIT_BROKEN_PIPE = 141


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


def writes_data_to_stdout(args: argparse.Namespace) -> bool:
    return args.command == "config" or (args.command == "predict" and not args.out)


def log_handlers(args: argparse.Namespace) -> list[logging.Handler]:
    """News goes to standard output, unless data does, and warnings to standard error."""
    news = logging.StreamHandler(sys.stderr if writes_data_to_stdout(args) else sys.stdout)
    news.addFilter(lambda record: record.levelno < logging.WARNING)
    warnings = logging.StreamHandler(sys.stderr)
    warnings.setLevel(logging.WARNING)
    return [news, warnings]


def allow_any_name(args: argparse.Namespace) -> None:
    """Data is written in UTF-8, as our files are. In news, what the terminal cannot show is spelt with escapes."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8" if writes_data_to_stdout(args) else None, errors="backslashreplace")


def carry_out(args: argparse.Namespace) -> None:
    prefer_installed_basicts()
    try:
        args.carry_out(args)
    except ImportError as error:
        if str(error.name).partition(".")[0] == "basicts":
            require_basicts()
        raise


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command line `argv`, by default the process's own."""
    argv = list(sys.argv[1:] if argv is None else argv)
    args = build_parser().parse_args(argv, argparse.Namespace(argv=argv))
    if getattr(args, "data_dir", None):
        os.environ["SENSORCAST_DATA"] = str(args.data_dir)
    allow_any_name(args)
    log = logging.getLogger("sensorcast")
    handlers = log_handlers(args)
    level = log.level
    log.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    log.handlers += handlers
    try:
        carry_out(args)
    except UserError as error:
        print(f"sensorcast: {error}", file=sys.stderr)
        sys.exit(EXIT_USER_ERROR)
    except BrokenPipeError:  # as in `predict ... | head`. Python would fail again in flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(EXIT_BROKEN_PIPE)
    except KeyboardInterrupt:
        print("sensorcast: Interrupted. The same command resumes.", file=sys.stderr)
        sys.exit(EXIT_INTERRUPTED)
    finally:
        log.setLevel(level)
        log.handlers = [handler for handler in log.handlers if handler not in handlers]
