"""Calling a function in a process of its own, so that its peak memory is its own and a crash loses nothing else.

The processes are forked from a server that has imported torch and BasicTS once.
"""

import logging
import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import torch

from sensorcast.errors import UserError

PRELOADED = [
    "sensorcast.comparing.backtesting",
    "torch._dynamo",
]  # an optimiser imports the second, which takes seconds


@contextmanager
def _without_main() -> Iterator[None]:
    """A new process would run the user's script again. What it needs from there is pickled by value instead."""
    main = sys.modules["__main__"]
    sys.modules["__main__"] = ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


def _settle(output: Path, environment: dict[str, str], threads: int) -> None:
    """Give a process that was forked from the server what its caller has, and send its output to a file."""
    with output.open("ab") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    os.environ.clear()
    os.environ.update(environment)
    torch.set_num_threads(threads)
    sys.dont_write_bytecode = True  # cached bytecode misses an edit made within the same second
    log = logging.getLogger("sensorcast")
    log.setLevel(logging.INFO)
    log.addHandler(logging.StreamHandler())


def _end_with_parent() -> None:
    """Or a killed comparison would leave its run training, and holding the folder."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _serve(task: bytes, output: Path, surroundings: dict[str, Any], reply: Connection) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        _settle(output, **surroundings)
        cloudpickle.loads(task)()
        reply.send(None)
    except UserError as error:
        reply.send(str(error))
    except Exception as error:
        traceback.print_exc()
        reply.send(f"{type(error).__name__}: {str(error)[:300].rstrip('.')}.")


def call_apart(function: Callable[[], Any], output: Path, fresh: bool = False) -> str | None:
    """Returns why the call failed, or None. What it prints is added to `output`.

    A `fresh` process is not forked, since CUDA cannot start in the fork of a process that has looked for it.
    """
    try:
        task = cloudpickle.dumps(function)
    except Exception as error:
        return f"Its config cannot be sent to another process ({error}). Put your class in a file, as path.py:Class."
    context: Any = multiprocessing.get_context("spawn" if fresh or sys.platform == "win32" else "forkserver")
    context.set_forkserver_preload(PRELOADED)
    answer, reply = context.Pipe(duplex=False)
    surroundings = {"environment": dict(os.environ), "threads": torch.get_num_threads()}
    process = context.Process(target=_serve, args=(task, output, surroundings, reply))
    with answer:
        with reply, _without_main():
            process.start()
        try:
            with suppress(EOFError):
                failure = answer.recv()
                process.join(10)
                return failure
            process.join()
        finally:
            process.kill()
            process.join()
    if process.exitcode >= 0:
        return f"Its process exited with status {process.exitcode}."
    ended = f"Its process was ended by signal {-process.exitcode}"
    return f"{ended}, perhaps for lack of memory." if process.exitcode == -signal.SIGKILL else f"{ended}."
