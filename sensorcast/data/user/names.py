"""Matching and showing the names in a table."""


def name_key(name: object) -> str:
    """A name without its letter case and its surrounding or repeated spaces."""
    return " ".join(str(name).split()).casefold()
