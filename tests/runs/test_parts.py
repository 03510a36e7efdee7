"""A run's parts come back as they were written or not at all, and change together."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sensorcast.errors import UserError
from sensorcast.runs import Run, names
from sensorcast.runs.claiming import locked, write_description

PARTS = {
    "a.json": {"é": [1, None]},
    "b.npy": np.arange(6.0).reshape(2, 3),
    "c.npz": {"x": np.ones(2)},
    "d.pt": {"model_state_dict": {"w": torch.ones(1)}},
    "e.csv": b"1,2\n",
}


def new_run(folder):
    write_description(folder, {"format": 2, "identity": "x", "config": {}})
    run = Run.open(folder)
    run.write(PARTS)
    return run


def held(folder):
    run = Run.open(folder)
    return {name: run.read_bytes(name) for name in run.listed()}


def test_a_loaded_run_needs_no_folder(tmp_path):
    before = held(new_run(tmp_path / "run").folder)
    run = Run.load(tmp_path / "run")
    shutil.rmtree(tmp_path / "run")
    run = pickle.loads(pickle.dumps(run))
    plain = [name for name in PARTS if name != "d.pt"]
    np.testing.assert_equal([run.read(name) for name in plain], [PARTS[name] for name in plain])
    torch.testing.assert_close(run.read("d.pt"), PARTS["d.pt"])
    assert held(run.save(tmp_path / "again")) == before
    run.write({"a.json": 2}, remove=["*.csv"])
    assert (run.read("a.json"), run.has("e.csv")) == (2, False)
    assert held(tmp_path / "again") == before
    with pytest.raises(UserError, match="in use"):
        run.save(tmp_path / "again")


@given(st.sampled_from(sorted(PARTS)), st.integers(0, 10**6), st.integers(1, 255))
def test_any_changed_byte_is_refused(tmp_path_factory, name, place, flip):
    folder = new_run(tmp_path_factory.mktemp("run")).folder
    data = bytearray((folder / name).read_bytes())
    data[place % len(data)] ^= flip
    (folder / name).write_bytes(data)
    for run in (Run.open(folder), Run.load(folder)):
        with pytest.raises(UserError, match=f"{name} is damaged"):
            run.read(name)


@pytest.mark.parametrize(("name", "message"), [("b.npy", "b.npy is missing"), (names.CHECKSUMS, "has lost its")])
def test_a_lost_file_is_not_taken_for_one_that_never_was(name, message, tmp_path):
    new_run(tmp_path)
    (tmp_path / name).unlink()
    with pytest.raises(UserError, match=message):
        Run.open(tmp_path).get("b.npy")


def test_a_kill_at_any_point_leaves_the_old_run_or_the_new(tmp_path, monkeypatch):
    run = new_run(tmp_path / "run")
    old = held(run.folder)
    copies = []

    def copying(action):
        def wrapped(*args, **options):
            copies.append(shutil.copytree(run.folder, tmp_path / str(len(copies))))
            return action(*args, **options)

        return wrapped

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(Path, name, copying(getattr(Path, name)))
        run.write({names.DESCRIPTION: run.facts | {"more": 1}, "b.npy": np.ones(1), "f.json": 1}, remove=["c.npz"])
    new = held(run.folder)
    found = [held(copy) for copy in copies]
    assert old in found and new in found and all(one in (old, new) for one in found)
    for copy, expected in zip(copies, found, strict=True):
        with locked(copy):
            files = {path.name: path.read_bytes() for path in copy.iterdir()}
        assert {name: data for name, data in files.items() if name not in (names.CHECKSUMS, names.LOCK)} == expected


def test_a_part_that_is_removed_in_memory_is_not_saved(tmp_path):
    run = Run.load(new_run(tmp_path / "run").folder)
    run.write({}, remove=["b.npy"])
    assert held(run.save(tmp_path / "copy")).keys() == held(tmp_path / "run").keys() - {"b.npy"}


def test_a_users_file_in_a_run_is_not_replaced(tmp_path):
    run = new_run(tmp_path)
    run.write({names.CONFIG: "CFG = {}"})
    (tmp_path / names.CONFIG).write_text("CFG = {'edited': 1}")
    (tmp_path / names.TABLE).write_text("mine")
    with pytest.raises(UserError, match="not this run's own"):
        run.write({"a.json": 2, names.TABLE: b""})
    run.write({names.CONFIG: "CFG = {}"})
    assert run.read("a.json") == PARTS["a.json"]
    assert (run.read(names.CONFIG), (tmp_path / names.TABLE).read_text()) == (b"CFG = {'edited': 1}", "mine")
