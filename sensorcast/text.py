"""Keeping a user's names as plain text in the files that other programs open."""

import re

from tabulate import LATEX_ESCAPE_RULES

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)")
# A bracket or a star after a row's closing \\ would be read as its argument.
_LATEX_MARKS = {"|": r"\textbar{}", "[": "{[}", "*": "{*}", "±": r"$\pm$", "†": r"$^\dagger$"}
_LATEX = str.maketrans(LATEX_ESCAPE_RULES | _LATEX_MARKS)
_MARKDOWN = str.maketrans({"<": "&lt;", ">": "&gt;", "&": "&amp;"} | {mark: f"\\{mark}" for mark in "\\`*_[]|~$"})


def spreadsheet_safe(text: str) -> str:
    """A CSV cell that a spreadsheet would run as a formula gains a leading apostrophe."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def one_line(text: str) -> str:
    """`text` with a space for each line break and control character."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def markdown_safe(text: str) -> str:
    """`text` as Markdown that shows just that text."""
    return one_line(text).translate(_MARKDOWN)


def latex_safe(text: str) -> str:
    """`text` as LaTeX that shows just that text."""
    return one_line(text).translate(_LATEX)
