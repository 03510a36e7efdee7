"""An identity changes with the code that a run reaches, and with nothing that is only written about it."""

import importlib
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import command, contents, tiny_config, tiny_files, tiny_panel
from hypothesis import given
from hypothesis import strategies as st

from sensorcast.config import load_config
from sensorcast.config.importing import shipped_folder
from sensorcast.config.schema import KEYS
from sensorcast.errors import UserError
from sensorcast.runs.code_marks import CodeMarks
from sensorcast.runs.identity import identity, weight_settings

PANEL = tiny_panel()
TREE = {
    "net.py": '''
"""About."""
import torch
from gains import GAIN
from .parts import blocks

class Net(torch.nn.Module):
    def __init__(self, input_len, output_len):
        super().__init__()
        self.layer = blocks.layer(input_len, output_len)

    def forward(self, inputs):
        """About."""
        from shifts import SHIFT  # About.
        return GAIN * self.layer(inputs.mT).mT + SHIFT + 1.0
''',
    "gains.py": "GAIN = 1.0  # About.",
    "shifts.py": "SHIFT = 1.0",
    "parts/__init__.py": "",
    "parts/blocks.py": "import torch\nfrom .deep import WIDTH\nlayer = torch.nn.Linear",
    "parts/deep.py": "WIDTH = 1.0",
    "late.py": "FACTOR = 1.0",
    "hooks.py": "from basicts.runners.callback import BasicTSCallback\nclass Hook(BasicTSCallback):\n    rate = 1.0",
    "unused.py": "X = 1.0",
}
CONFIG = '''
from hooks import Hook
WEIGHT = 1.0

def loss(prediction, targets):
    """About."""
    import late
    return (prediction - targets).abs().mean() * WEIGHT * late.FACTOR * 3.0  # About.

CFG |= {"MODEL.ARCH": "net.py:Net", "MODEL.PARAM": {}, "TRAIN.LOSS": loss, "TRAIN.CALLBACKS": [Hook()]}
CFG["TRAIN.NUM_EPOCHS"] = 1
'''


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def current():
    return identity(load_config("tiny.py"), PANEL)


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("parts").mkdir()
    for name, text in TREE.items():
        Path(name).write_text(text)
    config = tiny_files(tmp_path)
    config.write_text(config.read_text() + CONFIG)


@pytest.mark.parametrize("name", ["net.py", "gains.py", "shifts.py", "parts/deep.py", "late.py", "hooks.py", "tiny.py"])
def test_an_edit_to_code_that_is_reached_is_another_run(name, tree):
    before = current()
    edit(name, "1.0", "2.0")
    assert current() != before
    edit(name, "2.0", "1.0")
    assert current() == before


def test_words_layout_other_files_and_the_place_are_not(tree, tmp_path_factory, monkeypatch):
    before = current()
    for name in ("net.py", "gains.py", "tiny.py"):
        edit(name, "About.", "Other words.")
    edit("net.py", '        """Other words."""\n', "\n\n")
    edit("tiny.py", '    """Other words."""\n', "")
    edit("tiny.py", 'EPOCHS"] = 1', 'EPOCHS"] = 7')
    edit("unused.py", "1.0", "2.0")
    assert current() == before
    monkeypatch.chdir(shutil.copytree(".", tmp_path_factory.mktemp("moved") / "tree"))
    assert current() == before


def test_train_never_scores_old_weights_under_new_code(tree, capsys):
    words = ["train", "-c", "tiny.py", "--gpus", "cpu", "--out"]
    command(*words, "first")
    first = contents(Path("first"))
    edit("shifts.py", "1.0", "2.0")
    with pytest.raises(SystemExit):
        command(*words, "first")
    assert "code has changed" in capsys.readouterr().err and contents(Path("first")) == first
    command(*words, "second")
    assert contents(Path("second"))["test_metrics.json"] != first["test_metrics.json"]
    command("evaluate", "-c", "tiny.py", "-ckpt", "first", "--gpus", "cpu", "--out", "scored")
    assert "code has changed" in capsys.readouterr().err


def test_code_that_was_edited_after_its_import_is_refused(tree):
    Path("own_loss.py").write_text("def loss(prediction, targets):\n    return 1.0")
    sys.path.insert(0, str(Path.cwd()))
    module = importlib.import_module("own_loss")
    before = identity(tiny_config({"TRAIN.LOSS": module.loss}), PANEL, running=True)
    edit("own_loss.py", "1.0", "20.0")
    with pytest.raises(UserError, match="has changed since Python imported it"):
        identity(tiny_config({"TRAIN.LOSS": module.loss}), PANEL, running=True)
    assert identity(tiny_config({"TRAIN.LOSS": importlib.reload(module).loss}), PANEL, running=True) != before


def test_a_shipped_model_is_marked_by_its_own_files_in_baselines():
    files = CodeMarks(weight_settings(load_config("TSSM/ETTh1"))).files
    shipped = {path.relative_to(shipped_folder()).as_posix() for path in files if shipped_folder() in path.parents}
    assert {"TSSM/arch/tssm.py", "TSSM/arch/block.py"} <= shipped
    assert all(name.startswith("TSSM/arch/") for name in shipped)


def weighted(weight):
    return lambda prediction, targets: weight * (prediction - targets).abs().mean()


class Renaming:
    def __init__(self, weight):
        self._scale = weight


@pytest.mark.parametrize(
    "make",
    [
        weighted,
        Renaming,
        lambda n: [lambda: 1, lambda: 2][n - 1],
        lambda n: pd.Timestamp(2020, 1, n),
        lambda n: torch.nn.HuberLoss(delta=n),
        lambda n: torch.nn.BCELoss(torch.full((2,), n)),
        lambda n: {"graph": [np.full((2, 2), n)]},
    ],
)
def test_values_inside_objects_count(make):
    one, same, other = (identity(tiny_config({"MODEL.PARAM.x": make(n)}), PANEL) for n in (1, 1, 2))
    assert one == same != other


@given(st.sampled_from([key for key, declared in KEYS.items() if type(declared.default) in (int, bool)]))
def test_a_key_counts_if_it_is_declared_to_shape_the_weights(key):
    config = tiny_config()
    changed = config | {key: not config[key] if type(config[key]) is bool else config[key] + 1}
    assert (identity(changed, PANEL) != identity(config, PANEL)) == (KEYS[key].shapes in ("data", "weights"))
