import os
import re
import shutil
import subprocess
import sys
import textwrap
import types
from pathlib import Path
from unittest import mock

import workbench as wb
from tools import operations_table

ROOT = Path(__file__).parents[1]


def test_the_table_of_operations_is_current():
    assert operations_table.PAGE.read_text(encoding="utf-8") == operations_table.refreshed_page(), "run `make docs`"


def test_the_recipe_for_adding_an_operation_works(tmp_path, emulator):
    for folder in ("workbench", "kernels"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    page = (ROOT / "docs" / "developing.md").read_text(encoding="utf-8")
    steps = re.findall(r"\d\. Its \w+, `(.*?)`.*?```\w+\n(.*?) *```", page, re.DOTALL)
    assert len(steps) == 3
    for path, code in steps:
        (tmp_path / path).write_text(textwrap.dedent(code), encoding="utf-8")
    with (tmp_path / "workbench/operations/catalogue.py").open("a") as catalogue:
        catalogue.write("from workbench.operations.negation import negate\nOPERATIONS.append(negate)\n")

    command = [sys.executable, "-m", "workbench", "verify", "negate", "--backend", emulator, "--backend", "scipy"]
    environment = {**os.environ, "WORKBENCH_CACHE": str(tmp_path / "cache")}
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
    assert (run.returncode, run.stdout[:4]) == (0, "PASS"), run.stdout + run.stderr


def test_the_examples_of_checking_your_own_code_run():
    page = (ROOT / "docs" / "your-code.md").read_text(encoding="utf-8")
    *examples, suite = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec("\n".join(examples), {"__name__": "examples"})

    kernels = types.SimpleNamespace(solve=wb.ops.solve, solve_vjp=wb.ops.solve.vjp)
    with mock.patch.dict(sys.modules, mykernels=kernels):
        exec(suite, namespace := {})
    namespace["test_solve"]("float32", "gradient")


def test_the_readmes_example_runs(emulator, capsys):
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)
    exec(example, {"__name__": "example"})
    assert capsys.readouterr().out.count("cause: transpose") == 2


def test_every_link_in_the_docs_leads_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
        for target in re.findall(r"\]\(([^)#]+)[^)]*\)", prose):
            assert (page.parent / target).exists(), (page.name, target)
