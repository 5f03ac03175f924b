import subprocess
import sys

import numpy as np
import pytest
import scipy.io

from tests.support import Faulty
from workbench import backends, cli

QUICK = ["verify", "inv", "--dtype", "float64", "--backend", "scipy"]


def test_a_pass_writes_the_report(tmp_path, capsys):
    assert cli.main([*QUICK, "scal", "--report", str(tmp_path / "out.html")]) == 0
    assert capsys.readouterr().out.startswith("PASS")
    assert "scal/float64" in (tmp_path / "out.html").read_text()


def test_a_failure_exits_1(monkeypatch, capsys):
    wrong, get = Faulty("inv", lambda right, a: right(2 * a)), backends.get
    monkeypatch.setattr(backends, "get", lambda name: wrong if name == "emulator" else get(name))
    assert cli.main(["verify", "inv", "--backend", "emulator", "--case", "inv/float32/3x3/random/contiguous/-/s0"]) == 1
    assert "again: wb.verify('inv'" in capsys.readouterr().out


def test_a_singular_matrix_is_named_and_exits_3(tmp_path, capsys):
    scipy.io.mmwrite(tmp_path / "ones.mtx", np.ones((3, 3)))
    assert cli.main(["verify", "solve", "--backend", "scipy", "--matrix", str(tmp_path / "ones.mtx")]) == 3
    assert "the matrix is singular" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["slove"], "did you mean solve?"),
        (["--backend", "tpu"], "unknown backend 'tpu'"),
        (["--dtype", "float8"], "unknown dtype 'float8'"),
        (["--matrix", "missing.mtx"], "missing.mtx"),
        (["--matrix", "broken.mtx"], "broken.mtx, line 3"),
        (["--report", "nowhere/out.html"], "nowhere"),
        (["--report", "out.pdf"], ".html"),
    ],
)
def test_bad_input_is_named_and_leaves_the_old_report(arguments, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "broken.mtx").write_text("%%MatrixMarket matrix array real general\n1 1\nx\n")
    (tmp_path / "old.html").write_text("kept")
    assert cli.main(["verify", "--backend", "scipy", "--report", "old.html", *arguments]) == 2
    assert words in capsys.readouterr().err
    assert (tmp_path / "old.html").read_text() == "kept"
    assert len(list(tmp_path.iterdir())) == 2


def test_info_lists_every_backend(capsys):
    assert cli.main(["info"]) == 0
    answers = dict(line.split()[:2] for line in capsys.readouterr().out.splitlines() if line.startswith(backends.NAMES))
    assert answers == {name: "no" if backends.why_unavailable(name) else "yes" for name in backends.NAMES}


def test_only_a_terminal_gets_a_progress_bar(monkeypatch, capsys):
    cli.main(QUICK)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    cli.main(QUICK)
    assert "checking on scipy" in capsys.readouterr().err


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, workbench; print(*sorted({name.split('.')[0] for name in sys.modules}))"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "numpy" in loaded
    assert not loaded & {"cupy", "matplotlib", "IPython", "ipywidgets", "jupyterlab", "pandas"}
