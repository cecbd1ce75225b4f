import nbclient
import nbformat

from tests.support import ROOT


def test_the_notebook_runs_a_whole_study(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    notebook = nbformat.read(ROOT / "examples/study.ipynb", 4)
    nbclient.execute(notebook, cwd=tmp_path, timeout=900)
    shown = [
        output.data.get("text/html", "")
        for cell in notebook.cells
        for output in cell.get("outputs", ())
        if "data" in output
    ]
    assert any("Results on the test split" in table and "ridge" in table for table in shown)
    assert any("frozen models" in table for table in shown)
    assert (tmp_path / "study/evaluation/report.html").exists()
