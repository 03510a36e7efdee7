import json

import pytest
from helpers import tiny_files
from pages import assert_self_contained, page, reported

from sensorcast.comparing import compare


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


@pytest.fixture(scope="module")
def comparison(tmp_path_factory):
    """A real comparison, then given a hostile label, a second protocol, a published row and a failure."""
    folder = tmp_path_factory.mktemp("comparison")
    compare(tiny_files(folder), ["STID", "HI"], folder / "out", seeds=1, gpus="cpu").require_all()

    def extend(facts):
        (group,) = facts["groups"]
        group["rows"][1]["label"] = "_<script>$x^$"
        alone = group["rows"][0] | {"label": "moved", "runs": ["gone"]}
        alone["scores"] = alone["scores"] | {"TMP/MAE": {"mean": 2.5, "std": None}}
        other = {"rows": [alone], "variables": ["TMP"], "columns": ["MAE", "TMP/MAE"]}
        facts["groups"].append(group | other | {"protocol": group["protocol"] | {"horizon": 9}})
        group["published"] = [{"label": "Old (paper)", "scores": {"MAE": 1.5}}]
        facts["failures"] = [{"label": "a_b&c", "seed": 1, "message": "<b>broke</b>", "run": "gone"}]

    edit(folder / "out/comparison.json", extend)
    return reported(folder / "out")


def test_the_page_has_its_figures_and_refers_to_nothing_outside(comparison):
    assert_self_contained(comparison, {"differences_1", "lead_time_1", "learning_1"})


def test_a_comparison_keeps_protocols_apart_and_shows_what_failed(comparison):
    parsed = page(comparison)
    assert {"Protocol 1: Tiny, 4 steps", "Protocol 2: Tiny, 9 steps", "_<script>$x^$"} <= set(parsed.texts)
    assert "Old (paper) (published) 1.50 " in " ".join(parsed.text.split())  # with the decimals of its column
    assert "Temperature (°C) moved 2.500" in " ".join(parsed.text.split())
    assert "a_b&c failed (seed 1): <b>broke</b>" in parsed.text
    assert "The curves leave out moved" in parsed.text and "embed_dim" in parsed.text
