"""Names, model folders, and the baselines of BasicTS 0.5.8."""

import ast
import io
import os
import sys
import zipfile
from pathlib import Path

import pytest
from helpers import TINY, tiny_config
from servers import FileServer

import sensorcast.baselines
import sensorcast.models
from sensorcast.config import load_config
from sensorcast.data.shape import Shape
from sensorcast.errors import UserError
from sensorcast.families import families
from sensorcast.models import older, registry
from sensorcast.models.choosing import with_model

SETTINGS = {"DATASET.PARAM.input_len": 8, "MODEL.PARAM": {"seq_length": 8, "out_dim": 4, "blocks": 4}}
FILES = {"Tiny.py": f"CFG = {TINY | SETTINGS | {'TRAIN.LOSS': 'MSE'}!r}\n".encode(), "arch/net.py": b"WIDTH = 1\n"}
ARCHIVE = f"{older.RELEASE}/{older.COMMIT}.zip"


def test_models_does_not_import_the_layers_above_it():
    for file in Path(sensorcast.models.__file__).parent.glob("*.py"):
        imported = {node.module for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.ImportFrom)}
        assert not [name for name in imported if name.startswith(("sensorcast.runners", "sensorcast.runs"))], file


def test_a_taken_name_is_reached_by_its_prefix():
    models = registry.registry()
    names = ["GWNet", "basicts058.GWNet", "DLinear", "basicts058.DLinear", "basicts.STID", "STID"]
    assert [models[name].name for name in names] == ["GWNet", "GWNet", *names[2:]]
    assert {"DCRNN", "STGCN", "AGCRN", "MTGNN", "STNorm", "STAEformer", "HimNet", "Boosting"} <= models.keys()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty model folder in `baselines/`."""
    monkeypatch.setattr(sensorcast.baselines, "__path__", [*sensorcast.baselines.__path__, str(tmp_path)])
    monkeypatch.setattr(registry, "shipped_folder", lambda: tmp_path)
    (tmp_path / "Mine").mkdir()
    (tmp_path / "Mine" / "__init__.py").touch()
    families.cache_clear()
    yield tmp_path / "Mine"
    families.cache_clear()
    for name in [name for name in sys.modules if name.startswith("sensorcast.baselines.Mine")]:
        del sys.modules[name]


def test_a_folder_with_no_family_stops_nothing_else(folder):
    assert registry.find_model("STID+").name == "STID+"
    with pytest.raises(UserError, match=r"baselines/Mine has no family\.py"):
        registry.find_model("Mine")


@pytest.mark.parametrize(("text", "words"), [("", "must define FAMILY"), ("1 / 0", "ZeroDivisionError")])
def test_a_broken_family_is_named(folder, text, words):
    (folder / "family.py").write_text(text)
    with pytest.raises(UserError, match=rf"Mine/family\.py.*{words}"):
        families()


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            archive.writestr(f"BasicTS-{older.COMMIT}/baselines/GWNet/{name}", data)
    return content.getvalue()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """GWNet's digest is that of FILES, and the user's cache is empty."""
    monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path / "cache")
    monkeypatch.delenv(older.CHECKOUT_VARIABLE, raising=False)
    monkeypatch.setitem(older.DIGESTS, "GWNet", older.folder_digest(FILES))
    return tmp_path / "cache"


@pytest.fixture
def server(cache, monkeypatch):
    with FileServer() as server:
        monkeypatch.setenv("SENSORCAST_MIRROR", server.url)
        yield server


def test_a_model_is_downloaded_once_and_its_copy_is_checked_at_each_use(server, caplog):
    server.files[ARCHIVE] = zipped(FILES | {"arch/__pycache__/net.pyc": b"stale"})
    folder = older.verified_folder("GWNet")
    assert "Downloading" in caplog.text and not list(folder.rglob("*.pyc"))
    (folder / "Tiny.py").write_text("raise SystemExit")
    assert older.config_for("GWNet", "Tiny").TRAIN.LOSS == "MSE"
    assert server.requests.count(ARCHIVE) == 1
    with pytest.raises(UserError, match="no config of GWNet for ETTh1, only Tiny"):
        older.config_for("GWNet", "ETTh1")


@pytest.mark.parametrize(
    "content",
    [zipped(FILES | {"arch/net.py": b"WIDTH = 2\n"}), zipped(FILES | {"../../extra.py": b""}), b"<html>Sign in</html>"],
    ids=["changed", "added", "no archive"],
)
def test_a_download_that_differs_leaves_nothing(server, cache, content):
    server.files[ARCHIVE] = content
    with pytest.raises(UserError, match="none of it was run"):
        older.config_for("GWNet", "Tiny")
    assert not [path for path in cache.rglob("*") if path.is_file()]


def test_offline_the_message_says_how_to_name_a_checkout_and_that_works(cache, tmp_path, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    with pytest.raises(UserError, match=f"git clone .*{older.COMMIT}.*--checkout"):
        older.verified_folder("GWNet")
    folder = tmp_path / "checkout" / "baselines" / "GWNet"
    (folder / "arch").mkdir(parents=True)
    monkeypatch.setenv(older.CHECKOUT_VARIABLE, str(tmp_path / "checkout"))
    with pytest.raises(UserError, match="is not as commit 63fa719 has it"):
        older.verified_folder("GWNet")
    for name, content in FILES.items():
        (folder / name).write_bytes(content.replace(b"\n", b"\r\n"))
    assert older.config_for("GWNet", "Tiny").DATASET.NAME == "Tiny"


def test_the_authors_settings_follow_the_horizon_and_keep_their_look_back():
    own, base = load_config(TINY | SETTINGS | {"TRAIN.LOSS": "MSE"}), tiny_config({"DATASET.PARAM.output_len": 9})
    config = with_model(base, "GWNet", Shape(6, 9, 3), {}, own)
    assert config.MODEL.PARAM == {"seq_length": 8, "out_dim": 9, "blocks": 4}
    assert (config.MODEL.NAME, config.DATASET.PARAM.lookback, config.TRAIN.LOSS) == ("GWNet", 8, "MSE")
    shorter = with_model(base, "GWNet", Shape(6, 9, 3), {"DATASET.PARAM.input_len": 6}, own)
    assert (shorter.MODEL.PARAM["seq_length"], shorter.DATASET.PARAM.lookback) == (6, None)
    with pytest.raises(UserError, match="only in `compare`"):
        with_model(base, "GWNet", Shape(6, 9, 3))


@pytest.mark.skipif(older.CHECKOUT_VARIABLE not in os.environ, reason=f"{older.CHECKOUT_VARIABLE} is not set")
def test_every_digest_is_that_of_the_real_checkout():
    baselines = Path(os.environ[older.CHECKOUT_VARIABLE]) / "baselines"
    assert {name: older.folder_digest(older.read_folder(baselines / name)) for name in older.NAMES} == older.DIGESTS
