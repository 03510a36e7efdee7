import shutil
import subprocess

import pytest

from sensorcast.comparing import documents

BUDGET = {"epochs": 2, "steps_per_epoch": None, "batch_size": 4, "forecasts_per_step": 4, "patience": None}
PARTS = ("horizon_3/", "horizon_6/", "horizon_12/", "")


def row(label, mae, own_budget=False):
    figures = {"MAE": {"mean": mae, "std": 0.05}, "MAPE": {"mean": 2 / mae, "std": 0.001}}
    scores = {part + name: figure for part in PARTS for name, figure in figures.items()}
    return {"label": label, "seeds": [1, 2], "scores": scores, "budget": BUDGET, "own_budget": own_budget}


def facts(*rows):
    group = {"data": {"name": "Road_A", "synthetic": True}, "protocol": {"horizon": 12}, "columns": ["MAE", "MAPE"]}
    group |= {"rows": rows, "published": [{"label": "Old", "scores": {"MAE": 1.0}}]}
    return {"seeds": 2, "split": "test", "budget": BUDGET, "failures": [], "groups": [group]}


def test_each_line_has_its_own_best_and_second_and_published_figures_are_not_ranked():
    lines = documents.latex(facts(row("a", 14.0), row("b", 16.0))).splitlines()
    assert r"Data & Horizon & Step & Score & a & b & Old (published) \\" in lines
    mae, mape = (line.split(" & ") for line in lines[lines.index(r"\bottomrule") - 2 :][:2])
    assert mae[2:] == [
        "All",
        "MAE",
        r"\textbf{14.00}{\tiny$\pm$0.05}",
        r"\underline{16.00}{\tiny$\pm$0.05}",
        r"1.00 \\",
    ]
    assert mape[4:6] == [r"\underline{14.29\%}{\tiny$\pm$0.10}", r"\textbf{12.50\%}{\tiny$\pm$0.10}"]
    assert [line.split(" & ")[2] for line in lines if " & MAE & " in line] == ["3", "6", "12", "All"]


def test_scores_that_read_the_same_are_both_best():
    last = documents.latex(facts(row("a", 14.0), row("b", 14.001), row("c", 15.0))).splitlines()[-5]
    assert last.count(r"\textbf{14.00}") == 2 and r"\underline{15.00}" in last


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_table_compiles_with_booktabs_alone_and_fits_the_page(tmp_path):
    labels = ["STID+", "a_b&c", "no [x] 5%", "/home/me/models/wide.py", "<^~>"]
    table = documents.latex(facts(*(row(label, 14.0 + place, not place) for place, label in enumerate(labels))))
    page = r"\documentclass{article}\textwidth=17cm\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{page}\n{table}\\end{{document}}\n")
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "Overfull" not in done.stdout, done.stdout
