"""Progress bars: one for each pass over the data, or a single one for a whole `fit`."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
log = logging.getLogger("sensorcast")
_single_bar: ContextVar[tqdm | None] = ContextVar("single_bar", default=None)


def _bar(items: Iterable[Item] | None = None, **options: object) -> tqdm:
    return tqdm(items, leave=False, mininterval=1, disable=not log.isEnabledFor(logging.INFO), **options)


def progress(items: Iterable[Item], training: bool = True) -> Iterator[Item]:
    """`items`, with a bar. Only `training` steps move a single bar."""
    single = _single_bar.get()
    if single is None:
        yield from _bar(items)
        return
    for item in items:
        yield item
        single.update(int(training))


def _only_to_log_files(record: logging.LogRecord) -> bool:
    if record.levelno >= logging.WARNING:
        return True
    for handler in log.handlers:
        if isinstance(handler, logging.FileHandler):
            handler.handle(record)
    return False


@contextmanager
def single_bar(steps: int | None) -> Iterator[None]:
    """Show one bar for at most `steps` training steps. Meanwhile all news but warnings goes to the run's log alone."""
    with _bar(total=steps, desc="Training", unit="step") as bar:
        token = _single_bar.set(bar)
        log.addFilter(_only_to_log_files)
        try:
            yield
        finally:
            log.removeFilter(_only_to_log_files)
            _single_bar.reset(token)
