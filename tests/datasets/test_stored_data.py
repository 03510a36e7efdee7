"""A data folder that version 0.1.0 prepared opens whole."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from servers import refusing_address
from small_sets import isolate, shrink

from sensorcast.datasets.opening import Selection, open_data
from sensorcast.datasets.prepare import prepare_table

SETS = {
    "PEMS08": ("PEMS08", Selection()),
    "METR-LA": ("METR-LA", Selection()),
    "Weather5K": ("Weather5K", Selection()),
    "one station": ("Weather5K", Selection(count=1)),
}


@pytest.fixture(autouse=True)
def data(monkeypatch, tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "stored/3edfdf4.zip", tmp_path)
    with refusing_address() as address:
        isolate(monkeypatch, tmp_path, address)
        for name in ("PEMS08", "METR-LA"):
            shrink(monkeypatch, name, steps=60)
        yield tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def opened_as_before(data, which):
    name, selection = SETS[which]
    panel = open_data(name, selection=selection)
    facts = json.loads((data / "facts.json").read_text())[which]
    assert panel.fingerprint == facts["fingerprint"]
    assert panel.values[panel.observed].sum(dtype=float) == pytest.approx(facts["sum"], rel=1e-12)
    return panel


@pytest.mark.parametrize("which", SETS)
@pytest.mark.parametrize("raw_files", ["there", "gone"])
def test_it_is_used_as_it_is(data, which, raw_files):
    if raw_files == "gone":
        shutil.rmtree(data / "raw_data")
    before = contents(data)
    panel = opened_as_before(data, which)
    assert contents(data) == before
    if which == "PEMS08":
        assert panel.graph.sum() == 4
    if which == "Weather5K":
        assert panel.summary.stop == 48
        assert np.isnan(panel.official_thresholds[0]).all() and panel.official_thresholds[1].all()


@pytest.mark.parametrize("which", SETS)
def test_its_raw_files_give_the_same_fingerprint_today(data, which):
    shutil.rmtree(data / SETS[which][0])
    opened_as_before(data, which)


def test_its_files_are_known_as_ours(data):
    prepare_table("PEMS08", ratios=[0.5, 0.25, 0.25])
    assert len(np.load(data / "PEMS08/train_data.npy")) == 30
    assert not list((data / "PEMS08").glob("*.changed-*"))
