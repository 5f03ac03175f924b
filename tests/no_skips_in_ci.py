"""A pytest plugin, loaded by pyproject.toml: with CI=true, a run cannot pass by skipping.

Tests that need a GPU or files outside the repository are deselected there. Whatever else a test needs, .ci/run must
install, so any skip is a failure. Without CI=true a skip stays a skip.
"""

import os

import pytest


def in_ci():
    return os.environ.get("CI", "").lower() == "true"


@pytest.hookimpl(tryfirst=True)  # so that `-m` sees the marks that are added here
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "shared_matrices" in getattr(item, "fixturenames", ()):
            item.add_marker("outside_files")
    if in_ci():
        absent = {"outside_files"} if config.getoption("--require-gpu", False) else {"outside_files", "gpu"}
        kept, deselected = [], []
        for item in items:
            needs = {mark.name for mark in item.iter_markers()}
            (deselected if needs & absent else kept).append(item)
        config.hook.pytest_deselected(items=deselected)
        items[:] = kept


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


def _fail_if_skipped(report):
    if in_ci() and report.skipped and not hasattr(report, "wasxfail"):
        path, line, reason = report.longrepr
        report.outcome, report.longrepr = "failed", f"With CI=true nothing may be skipped. {reason} ({path}:{line})"
    return report
