"""Machines and processes as people have them: an unusable card, a full disk, an old BasicTS, a narrow terminal."""

import io
import os
import subprocess
import sys
from functools import partial
from operator import attrgetter
from pathlib import Path

import pytest
import torch
from helpers import assert_same_run, command, tiny_files, train, watching

from sensorcast import installed
from sensorcast.errors import UserError
from sensorcast.runners import cards
from sensorcast.runners.hardware import choose_device
from sensorcast.runners.job import move_model


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """No usable CUDA, and an `nvidia-smi` that prints what it is told to."""
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(cards, "PCI_DEVICES", tmp_path)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)

    def report(line):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{line}'\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

    return report


@pytest.mark.parametrize("gpus", ["0", None])
@pytest.mark.parametrize(
    ("card", "mend"),
    [
        ("NVIDIA A100, 535.104.05, 8.0", r"it. Run `pip install .*/cu126`"),
        ("Tesla V100, 580.65, 7.0", r"it. Run `pip install .*/cu126`"),
        ("NVIDIA H100, 580.65, 9.0", r"it. Run `pip install .*/cu130`"),
        ("NVIDIA GeForce RTX 5090, 570.1, 12.0", r"Update the driver to 580 .*/cu130`"),
        ("Tesla K80, 470.1, 3.7", "No current build"),
    ],
)
def test_an_unusable_card_stops_with_the_line_that_mends_it(card, mend, gpus, machine, monkeypatch):
    machine(card)
    with pytest.raises(UserError, match=mend):
        choose_device(gpus)
    assert choose_device("cpu").type == "cpu"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert choose_device(gpus).type == "cpu"


def test_a_card_that_torch_sees_but_has_no_code_for_is_refused(machine, monkeypatch):
    machine("Tesla P100, 580.65, 6.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (6, 0))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "compute_120"])
    with pytest.raises(UserError, match="cu126"):
        choose_device("0")


def test_a_card_with_no_driver_stops_only_a_command_that_asks_for_it(machine, tmp_path):
    assert choose_device("0").type == "cpu"
    (tmp_path / "0000").mkdir()
    (tmp_path / "0000" / "vendor").write_text("0x10de\n")
    (tmp_path / "0000" / "class").write_text("0x030200\n")
    assert choose_device(None).type == "cpu"
    with pytest.raises(UserError, match="Install NVIDIA's driver"):
        choose_device("0")


def test_graphs_go_with_the_model_to_its_device():
    supports = [torch.eye(2), torch.eye(2)]
    model = torch.nn.Sequential(torch.nn.Linear(1, 1))
    model.adjacency = torch.eye(2)
    model[0].supports = supports
    move_model(model, torch.device("meta"))
    assert {tensor.device.type for tensor in (model.adjacency, *model[0].supports, model[0].weight)} == {"meta"}
    assert supports[0].device.type == "cpu"


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="torch before 2.9")
@pytest.mark.parametrize(
    ("place", "precision"), [("backends", "tf32"), ("backends.cuda.matmul", "tf32"), ("backends.cudnn.conv", "ieee")]
)
def test_a_process_that_has_set_fp32_precision_trains_and_keeps_it(place, precision, tmp_path, request):
    def switches(_=None):
        return torch.backends.cuda.matmul.fp32_precision, torch.backends.cudnn.conv.fp32_precision

    switch = attrgetter(place)(torch)
    request.addfinalizer(partial(setattr, switch, "fp32_precision", switch.fp32_precision))
    switch.fp32_precision = precision
    before = switches()
    seen = []
    train(tmp_path, {"TRAIN.CALLBACKS": [watching(on_step_end=lambda runner: seen.extend(switches()))]})
    assert seen and "tf32" not in seen
    assert switches() == before


FILLING = """
import resource
from basicts.runners.callback import BasicTSCallback

class Filling(BasicTSCallback):
    def on_epoch_start(self, runner, epoch):
        if epoch == 2 and "FULL" in __import__("os").environ:
            resource.setrlimit(resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))

CFG["TRAIN.CALLBACKS"] = [Filling()]
"""


def test_a_full_disk_gives_one_message_and_the_run_resumes(tmp_path):
    config = tiny_files(tmp_path)
    config.write_text(config.read_text() + FILLING)
    words = ["train", "-c", config, "-g", "cpu", "--out"]
    line = [sys.executable, "-m", "sensorcast", *words, tmp_path / "run"]
    ended = subprocess.run(line, env=os.environ | {"FULL": "1"}, capture_output=True, text=True)
    assert ended.returncode == 2 and "Free some space" in ended.stderr and "Traceback" not in ended.stderr
    command(*words, tmp_path / "run")
    command(*words, tmp_path / "alone")
    assert_same_run(tmp_path / "alone", tmp_path / "run", 1e-6)


def test_a_name_that_standard_output_cannot_encode_is_escaped(tmp_path, monkeypatch, capsys):
    written = io.BytesIO()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written, "ascii"))
    command("train", "-c", tiny_files(tmp_path), "-g", "cpu", "--out", tmp_path / "run", "--set", "DATASET.NAME=Łódź")
    assert rb"on \u0141\xf3d\u017a" in written.getvalue() and "Traceback" not in capsys.readouterr().err


def test_basicts_must_be_recent_and_an_old_checkout_does_not_hide_it(tmp_path, monkeypatch):
    site = str(Path(sys.modules["basicts"].__file__).parents[1])
    monkeypatch.delitem(sys.modules, "basicts")
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    with pytest.raises(UserError, match=r"not installed. Run `pip install --no-deps basicts==1.1.0`"):
        installed.require_basicts()
    (tmp_path / "checkout" / "basicts").mkdir(parents=True)
    (tmp_path / "checkout" / "basicts" / "__init__.py").touch()
    sys.path[:] = [str(tmp_path / "checkout")]
    with pytest.raises(UserError, match=r"is older. Run `pip install --no-deps basicts==1.1.0`"):
        installed.require_basicts()
    sys.path.append(site)
    installed.require_basicts()
    assert sys.path[0] == site


@pytest.mark.parametrize("words", [["train"], ["config"], ["evaluate", "-ckpt", "run"]])
def test_a_second_config_is_refused(words, capsys):
    with pytest.raises(SystemExit, match="2"):
        command(*words, "-c", "one.py", "--cfg", "other.py")
    assert "given twice" in capsys.readouterr().err
