"""Names stay text in every output."""

import csv
import html
import io
import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from sensorcast.comparing import documents, records
from sensorcast.text import spreadsheet_safe

BUDGET = {"epochs": 2, "steps_per_epoch": None, "batch_size": 4, "forecasts_per_step": 4, "patience": None}
NAMES = st.text('<>=+-@_&|\\{}$%#^~*[]`,"a1', min_size=1, max_size=8)


def facts(name):
    figure = {"mean": 1.5, "std": 0.5, "values": [1.0, 2.0]}
    row = {"label": name, "seeds": [1, 2], "learns": True, "weights_of": None, "scores": {f"{name}/MAE": figure}}
    row |= {"parameters": 3, "difference": None, "settings": {"MODEL.PARAM": name}, "budget": BUDGET}
    group = {"data": {"name": name, "synthetic": False}, "windows": 9, "variables": [name], "published": []}
    group |= {"protocol": {"horizon": 4, "units": "data", "filled": False}, "columns": [f"{name}/MAE"]}
    group |= {"rows": [row | dict.fromkeys(records.COSTS, figure)]}
    failures = [{"label": name, "seed": 1, "message": f"{name}\n{name}"}]
    return {"study": None, "seeds": 2, "split": "test", "budget": BUDGET, "failures": failures, "groups": [group]}


@pytest.mark.parametrize(
    ("text", "cell"),
    [("=1+1", "'=1+1"), (" @SUM(A1)", "' @SUM(A1)"), ("-2+3", "'-2+3"), ("\tx", "'\tx"), ("-5", "-5"), ("a=b", "a=b")],
)
def test_a_formula_is_disarmed_and_other_text_is_kept(text, cell):
    assert spreadsheet_safe(text) == cell


@given(NAMES)
@example("=1+1")
def test_csv_cells_are_text(name):
    _, (model, seed, metric, value, dataset, *_), *_ = csv.reader(io.StringIO(records.csv(facts(name))))
    assert (model.lstrip("'"), seed, metric.lstrip("'"), value) == (name, "1", f"{name}/MAE", "1.0")
    assert metric[0] not in "=+-@" and model[0] not in "=@" and dataset == model


@given(NAMES)
@example("<script>")
@example("a|b")
def test_markdown_cells_are_text(name):
    page = documents.markdown(facts(name))
    header, _, row = (re.findall(r"(?:\\.|[^|\\])+", line) for line in page.splitlines()[2:5])
    assert len(header) == len(row) == 6 and "<" not in page
    assert html.unescape(re.sub(r"\\(.)", r"\1", row[0].strip())) == name


@given(NAMES)
@example("a_b&c")
def test_latex_cells_are_text(name):
    lines = documents.latex(facts(name)).splitlines()
    header, _, row = lines[lines.index(r"\toprule") + 1 : lines.index(r"\bottomrule")]
    row = (header + row).replace(r" \\", "").replace(r"{\tiny$\pm$0.500}", "")
    bare = re.sub(r"\$\\pm\$|\\ensuremath\{[<>]\}|\\(text[a-z]+|\^)\{\}|\\[&%$#_{}]|\{[\[*]\}", "", row)
    assert bare.count("&") == 6 and not set(bare) & set("\\{}$%#_^~<>|[*")
