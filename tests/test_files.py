"""No output replaces a file that is someone else's, and one that is replaced keeps its mode and its links."""

import os

import pytest

from sensorcast.errors import UserError
from sensorcast.files import OutputFolder, output_file, require_replaceable


@pytest.mark.parametrize("link", [os.link, os.symlink])
@pytest.mark.parametrize("written", ["file", "link"])
def test_a_replaced_file_keeps_its_mode_and_links(link, written, tmp_path):
    (tmp_path / "file").write_text("old")
    (tmp_path / "file").chmod(0o640)
    link(tmp_path / "file", tmp_path / "link")
    with output_file(tmp_path / written) as scratch:
        scratch.write_text("new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"file": "new", "link": "new"}
    assert (tmp_path / "file").stat().st_mode & 0o777 == 0o640


def test_an_input_or_a_strangers_file_is_not_replaceable(tmp_path):
    (tmp_path / "data").write_text("1")
    (tmp_path / "link").symlink_to(tmp_path / "data")
    require_replaceable(tmp_path / "link", lambda path: True)
    with pytest.raises(UserError, match="is an input"):
        require_replaceable(tmp_path / "link", lambda path: True, [tmp_path / "data"])
    with pytest.raises(UserError, match="not an earlier output"):
        require_replaceable(tmp_path / "data", lambda path: False)


def test_a_shared_folder_tells_our_files_from_the_users(tmp_path):
    (tmp_path / "theirs").write_text("mine")
    for text in ("one", "two"):
        OutputFolder(tmp_path).write_text("ours", text)
    (tmp_path / "ours").write_text("edited")
    for name, message in (("theirs", "is not sensorcast's"), ("ours", "has been edited")):
        with pytest.raises(UserError, match=message):
            OutputFolder(tmp_path).write_text(name, "three")
    assert [(tmp_path / name).read_text() for name in ("theirs", "ours")] == ["mine", "edited"]
