"""The one exception that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """A mistake the user can mend. Commands print its message alone and exit 2."""


def unknown(kind: str, name: str, known: Iterable[str]) -> UserError:
    """The error for a misspelt name, offering the nearest right one."""
    by_case = {choice.lower(): choice for choice in known}
    near = get_close_matches(name.lower(), by_case, n=1, cutoff=0.5)
    hint = f"Did you mean {by_case[near[0]]}?" if near else f"Choose from: {', '.join(by_case.values())}."
    return UserError(f"Unknown {kind} {name!r}. {hint}")
