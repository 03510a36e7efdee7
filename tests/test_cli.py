"""The commands as a user types them."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import small_sets
import torch
from helpers import command, curve, read, scores, tiny_files, tiny_values
from servers import FileServer, refusing_address

from sensorcast.runners.hardware import choose_device, uses_bfloat16

ROOT = Path(__file__).parents[1]


def test_help_imports_nothing_heavy():
    done = subprocess.run([sys.executable, "-Ximporttime", "-msensorcast", "train", "--help"], capture_output=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}
    assert b"--gpus" in done.stdout and "sensorcast.cli" in imported
    assert not imported & {"torch", "numpy", "pandas", "basicts", "numba", "matplotlib"}


def test_pems04_trains_from_an_empty_datasets_folder(tmp_path):
    script, config = ROOT / "experiments" / "train.py", ROOT / "baselines" / "STID" / "PEMS04.py"
    short = "TRAIN.NUM_EPOCHS=1", "TRAIN.STEPS_PER_EPOCH=2", "VAL.STRIDE=200", "TEST.STRIDE=200"
    with FileServer() as server:
        flow = np.random.default_rng(0).integers(0, 400, (16992, 307, 3), np.uint16)
        server.publish("PEMS04/PEMS04.npz", small_sets.npz(flow))
        server.publish("PEMS04/PEMS04.csv", small_sets.EDGES.encode())
        env = os.environ | {"SENSORCAST_MIRROR": server.url, "no_proxy": "127.0.0.1", "CUDA_VISIBLE_DEVICES": ""}
        env.pop("SENSORCAST_DATA", None)
        words = [sys.executable, script, "-c", config, "--gpus", "0", "--set", *short]
        done = subprocess.run(words, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("No CUDA device was found") == 1 and "Warning" not in done.stderr
    assert "Total parameters: 121068" in done.stdout and "horizon_12" in done.stdout
    (run,) = (tmp_path / "checkpoints" / "STID" / "PEMS04_12_12").iterdir()
    assert read(run, "run.json")["parameters"] == 121_068 and 50 < scores(run)["overall/MAE"] < 200
    assert (tmp_path / "datasets" / "PEMS04" / "data.pkl").is_file()


@pytest.fixture
def here(tmp_path, monkeypatch):
    """A working folder with the tiny config, and a small PEMS08 that needs no download."""
    monkeypatch.chdir(tmp_path)
    with refusing_address() as nowhere:
        small_sets.isolate(monkeypatch, tmp_path / "datasets", nowhere)
        small_sets.shrink(monkeypatch, "PEMS08", steps=160)
        small_sets.put("PEMS08", "PEMS08.npz", small_sets.npz(tiny_values()[..., None]))
        tiny_files(tmp_path)
        yield tmp_path


def test_flags_reach_the_config(here):
    command(
        "train", "-c", "tiny.py", "--seed", 5, "--set", "TRAIN.NUM_EPOCHS=1", "--set", "TRAIN.EMA=0.5", "--out", "a"
    )
    trained = read(here / "a", "run.json")["config"]
    assert (trained["ENV.SEED"], trained["TRAIN.EMA"], curve(here / "a", "epoch")) == (5, 0.5, [1])
    command("evaluate", "-cfg", "tiny.py", "-ckpt", "a", "-b", 7, "--split", "val", "--save-results", "--out", "b")
    assert scores(here / "b", "val") == pytest.approx(scores(here / "a", "val"), rel=1e-5)
    assert read(here / "b", "run.json")["config"]["VAL.DATA.BATCH_SIZE"] == 7
    assert (here / "b" / "val_results").is_dir() and not list((here / "b").glob("test_*"))


def test_a_changed_raw_file_is_prepared_and_trained_again(here):
    words = "train", "-c", "STID/PEMS08", "--set", "TRAIN.NUM_EPOCHS=1", "MODEL.PARAM.kernel=twin"
    command(*words)
    small_sets.put("PEMS08", "PEMS08.npz", small_sets.npz(2 * tiny_values()[..., None]))
    command(*words)
    low, high = sorted(read(run, "run.json")["scaling"]["mean"][0] for run in here.glob("checkpoints/STID/*/*"))
    assert high == pytest.approx(2 * low)


def cut_raw_file():
    small_sets.put("PEMS08", "PEMS08.npz", small_sets.npz(tiny_values()[..., None])[:900])


def wider_raw_file():
    small_sets.put("PEMS08", "PEMS08.npz", small_sets.npz(tiny_values(series=5)[..., None]))


def cut_checkpoint():
    torch.save({"weight": torch.ones(500)}, "x.pt")
    os.truncate("x.pt", 900)


@pytest.mark.parametrize(
    ("spoil", "words", "message"),
    [
        (cut_raw_file, "train -c STID/PEMS08", "PEMS08.npz"),
        (wider_raw_file, "train -c STID/PEMS08", "5 series"),
        (None, "train -c tiny.py --set MODEL.PARAM.num_nodes=4", "num_nodes is 4, but the data gives 3"),
        (None, "train -c STID/PEMS08 --set EVAL.HORIZONS=[13]", "past the output length of 12"),
        (None, "train -c tiny.py --gpus 63", "There is no GPU 63"),
        (None, "train -c tiny.py --gpus 0,63", "There is no GPU 63"),
        (None, "train -c tiny.py --gpus 0,0", "distinct device ids"),
        (None, "train -c tiny.py --out table.csv/run", "Cannot create the folder table.csv/run"),
        (None, "train -c tiny.py --out table.csv", "Cannot create the folder table.csv"),
        (None, "train -c tiny.py --set TRAIN.CKPT_SAVE_DIR=table.csv", "Cannot create the folder"),
        (None, "train -c STID/PEMS08 --data-dir table.csv/data", "table.csv/data"),
        (None, "train -c absent.py", "no config file absent.py"),
        (None, "train -c tiny.py --seed -1", "ENV.SEED"),
        (cut_checkpoint, "evaluate -c tiny.py -ckpt x.pt", "cut short"),
        (lambda: torch.save({"weight": torch.ones(1)}, "x.pt"), "evaluate -c tiny.py -ckpt x.pt", "does not fit"),
        (lambda: torch.save({"model_state_dict": [1]}, "x.pt"), "evaluate -c tiny.py -ckpt x.pt", "not a checkpoint"),
        (None, "evaluate -c tiny.py -ckpt absent.pt", "no checkpoint absent.pt"),
        (None, "evaluate -c tiny.py -ckpt datasets", "not a run folder"),
    ],
)
def test_a_mistake_gives_one_message_and_writes_nothing(spoil, words, message, here, capsys):
    def files():
        return {path for path in here.rglob("*") if path.is_file() and path.name != ".lock"}

    if spoil:
        spoil()
    before = files()
    with pytest.raises(SystemExit) as ended:
        command(*words.split())
    (line,) = capsys.readouterr().err.splitlines()
    assert ended.value.code == 2 and line.startswith("sensorcast: ") and message in line
    assert files() == before


def test_a_full_disk_gives_one_message_and_no_half_checkpoint(here, monkeypatch, capsys):
    def filling(content, file):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(torch, "save", filling)
    with pytest.raises(SystemExit, match="2"):
        command("train", "-c", "tiny.py", "--out", "run")
    assert "STID_001.pt: No space left" in capsys.readouterr().err and not list((here / "run").glob("*.pt"))


@pytest.fixture
def four_cards(monkeypatch):
    """Enough of CUDA to choose a device. Holds the ids that were made current."""
    current = []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "set_device", current.append)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (8, 6))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "sm_90", "compute_120"])
    return current


@pytest.mark.parametrize(("gpus", "rank", "card"), [(None, None, 0), ("2", None, 2), (None, 1, 1), ("1, 3", 1, 3)])
def test_each_process_takes_its_own_card(gpus, rank, card, four_cards, monkeypatch):
    for name, value in {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": 2}.items() if rank else ():
        monkeypatch.setenv(name, str(value))
    assert (choose_device(gpus), four_cards) == (torch.device("cuda", card), [card])


def test_bfloat16_on_a_gpu_must_be_asked_for():
    model = torch.nn.Identity()
    model.trains_in_bfloat16 = True
    assert [uses_bfloat16(choice, model, torch.device("cuda")) for choice in ("auto", "bfloat16")] == [False, True]


def test_several_cards_start_the_same_command_under_torchrun(here, four_cards, monkeypatch):
    from torch.distributed.run import parse_args

    calls, words = [], ["train", "-c", "tiny.py", "-g", "1,3", "--seed", "2", "--set", "TRAIN.EMA=0.5", "--out", "run"]
    monkeypatch.setattr(subprocess, "call", lambda line: calls.append(line) or 7)
    with pytest.raises(SystemExit, match="7"):
        command(*words)
    asked = parse_args(calls[0][3:])
    assert (asked.nproc_per_node, asked.training_script, asked.training_script_args) == ("2", "sensorcast", words)
