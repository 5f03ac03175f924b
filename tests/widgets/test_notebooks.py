"""What is stored in the notebooks. nbval runs them."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.widgets.jupyterlab import ROOT

nbformat = pytest.importorskip("nbformat")
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_it_reads_well_where_widgets_do_not_run(path):
    cells = nbformat.read(path, 4).cells
    assert cells[0].source.splitlines()[0].endswith("?")
    assert cells[-1].source.startswith("## What to conclude")
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    kinds = {kind for output in outputs for kind in output.get("data", {})}
    assert kinds == {"text/plain", "text/html", "image/png"}, "run notebooks/refresh.py"
    assert not [output for output in outputs if output.output_type == "error" or output.get("name") == "stderr"]
    texts = [text for output in outputs for text in (output.get("text"), output.get("data", {}).get("text/plain"))]
    assert not re.search(r"(?<![\w.])/(home|Users|root|tmp|work|usr|opt|var)/", "".join(filter(None, texts)))
    assert f"(../notebooks/{path.name})" in (ROOT / "docs" / "notebooks.md").read_text(encoding="utf-8")


@pytest.mark.slow
def test_nbval_fails_when_a_kernel_is_broken(tmp_path, emulator):
    for folder in ("workbench", "kernels", "notebooks"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    source = tmp_path / "kernels" / "cuda" / "cholesky_small.cu"
    text = source.read_text()
    assert "reciprocal = 1 / root" in text
    source.write_text(text.replace("reciprocal = 1 / root", "reciprocal = Real(1.001) / root"))
    command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "notebooks/tour.ipynb"]
    command.append("--nbval-sanitize-with=notebooks/sanitize.cfg")
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "WORKBENCH_CACHE": str(tmp_path / "cache")}
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
    assert run.returncode == 1
    assert "<report panel: fail" in run.stdout
