"""What a folder of the STID release or of BasicTS 1.1 says of itself, in `desc.json` or `meta.json`."""

from pathlib import Path
from typing import Any

from sensorcast.errors import UserError
from sensorcast.files import read_json

RELEASE_DESCRIPTION = "desc.json"
RELEASE_DATA = "data.dat"
BASICTS_DESCRIPTION = "meta.json"
BASICTS_SPLITS = ("train", "val", "test")
OUR_MARK = {"written_by": "sensorcast"}  # in a meta.json of ours

TIME_OF_DAY = "time of day"
DAY_OF_WEEK = "day of week"
DAY_OF_MONTH = "day of month"
DAY_OF_YEAR = "day of year"
CALENDAR_CHANNELS = (TIME_OF_DAY, DAY_OF_WEEK, DAY_OF_MONTH, DAY_OF_YEAR)  # in the order that both programs write
SPELLINGS = {name: name for name in CALENDAR_CHANNELS} | {
    "time in day": TIME_OF_DAY,
    "tod": TIME_OF_DAY,
    "day in week": DAY_OF_WEEK,
    "weekday": DAY_OF_WEEK,
    "dow": DAY_OF_WEEK,
}


def is_release_folder(folder: Path) -> bool:
    """Whether the STID release prepared `folder`."""
    return (folder / RELEASE_DATA).exists() or (folder / RELEASE_DESCRIPTION).exists()


def read_description(folder: Path) -> dict[str, Any]:
    """The description in `folder`, of either program."""
    path = folder / (RELEASE_DESCRIPTION if is_release_folder(folder) else BASICTS_DESCRIPTION)
    description = read_json(path)
    if not isinstance(description, dict):
        raise UserError(f"{path} does not describe a data set. Move it away.")
    return description


def described_settings(folder: Path) -> dict[str, Any] | None:
    """The `regular_settings` of `folder`, in lower case. None unless another program has described it."""
    try:
        description = read_description(folder)
    except UserError:
        return None  # opening the folder says what is wrong with it
    if OUR_MARK.items() <= description.items():
        return None
    settings = description.get("regular_settings")
    return {key.lower(): value for key, value in settings.items()} if isinstance(settings, dict) else {}


def release_channels(description: dict[str, Any]) -> list[str]:
    """A distinct name for each channel of a release folder with this `description`."""
    count = description["shape"][2]
    if not description.get("feature_description"):
        return _distinct(["value", *CALENDAR_CHANNELS], count)
    names = _spelt(description["feature_description"])
    # When the release's scripts keep several measured channels, they still name them once, ahead of the calendar.
    measured = sum(name not in CALENDAR_CHANNELS for name in names)
    unnamed = [f"channel {number}" for number in range(measured, measured + count - len(names))]
    return _distinct([*names[:measured], *unnamed, *names[measured:]], count)


def timestamp_channels(description: dict[str, Any], count: int) -> list[str]:
    """A distinct name for each of the `count` columns of timestamps in a BasicTS folder with this `description`."""
    return _distinct(_spelt(description.get("timestamps_description") or CALENDAR_CHANNELS), count)


def _spelt(labels: list[Any] | tuple[str, ...]) -> list[str]:
    """The labels, with those of the calendar in our spelling."""
    names: list[str] = []
    for label in map(str, labels):
        name = SPELLINGS.get(label.lower().replace("_", " ").replace("-", " ").strip(), label)
        if name == DAY_OF_WEEK and name in names:
            name = DAY_OF_MONTH  # the release's own descriptions have this slip
        names.append(name)
    return names


def _distinct(names: list[str], count: int) -> list[str]:
    """`count` names. A channel with no name, or a repeated one, is called by its number."""
    return [
        names[number] if number < len(names) and names[number] not in names[:number] else f"channel {number}"
        for number in range(count)
    ]
