"""Small suites, run under the project's own pytest settings with and without CI=true."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
HEAD = "import pytest\ndef test_that_passes(): pass\n"
IN_TESTS = """
def test_call(): pytest.skip("no widget")
def test_import(): pytest.importorskip("absent_module", reason="no widget")
@pytest.mark.skipif(True, reason="no widget")
def test_mark(): pass
@pytest.fixture
def widget(): pytest.skip("no widget")
def test_fixture(widget): pass
"""
AT_COLLECTION = 'pytest.importorskip("absent_module", reason="no widget")'
NEEDS_WHAT_CI_LACKS = """
@pytest.mark.gpu
def test_gpu(): pytest.skip("no GPU")
@pytest.fixture
def shared_matrices(): pytest.skip("no files")
def test_files(shared_matrices): pass
"""


@pytest.fixture
def run(tmp_path):
    def run(files, *options, ci):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        environment = {name: value for name, value in os.environ.items() if name != "CI"}
        # Only the plugins that a run names are loaded, which saves seconds.
        environment |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"} | ({"CI": "true"} if ci else {})
        command = [sys.executable, "-m", "pytest", "-q", "-c", ROOT / "pyproject.toml", "--rootdir", tmp_path]
        command += ["--confcutdir", tmp_path, *options, tmp_path]
        ended = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)
        return ended.returncode, ended.stdout + ended.stderr

    return run


def test_outside_ci_a_skip_keeps_its_reason(run):
    files = {"test_a.py": HEAD + IN_TESTS + NEEDS_WHAT_CI_LACKS, "test_b.py": HEAD + AT_COLLECTION}
    status, output = run(files, ci=False)
    assert status == 0, output
    assert "1 passed, 7 skipped" in output
    assert output.count("no widget") == 5


@pytest.mark.parametrize("options", [(), ("-p", "xdist", "-n", "1")], ids=["serial", "xdist"])
@pytest.mark.parametrize(
    ("files", "counts"),
    [
        ({"test_a.py": HEAD + IN_TESTS}, "2 failed, 1 passed, 2 errors"),
        ({"test_a.py": HEAD, "test_b.py": HEAD + AT_COLLECTION}, "1 error"),
        ({"test_a.py": HEAD, "room/conftest.py": HEAD + AT_COLLECTION, "room/test_b.py": HEAD}, "1 error"),
    ],
    ids=["tests", "module", "conftest"],
)
def test_in_ci_a_skip_fails_with_its_reason(run, files, counts, options):
    status, output = run(files, *options, ci=True)
    assert status != 0, output
    assert counts in output
    assert "nothing may be skipped. Skipped: no widget" in output


def test_in_ci_what_needs_a_gpu_or_outside_files_is_deselected(run):
    status, output = run({"test_a.py": HEAD + NEEDS_WHAT_CI_LACKS}, ci=True)
    assert status == 0, output
    assert "1 passed, 2 deselected" in output


def test_in_ci_a_skipped_cell_of_a_notebook_fails(run):
    pytest.importorskip("nbval")
    cell = {"cell_type": "code", "source": "# NBVAL_SKIP", "metadata": {}, "outputs": [], "execution_count": 1}
    notebook = json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 4})
    status, output = run({"skips.ipynb": notebook}, "-p", "nbval.plugin", "--nbval", "--nbval-current-env", ci=True)
    assert status == 1, output
    assert "nothing may be skipped" in output
