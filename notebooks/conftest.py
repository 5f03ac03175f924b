import os
from importlib import metadata

AUDITED = {"torch": "", "jax": "", "paddlepaddle": "3.3.1"}
"""The stored audit shows the faults of that very Paddle."""


def _is_installed(name, version):
    try:
        return metadata.version(name).startswith(version)
    except metadata.PackageNotFoundError:
        return False


def pytest_collection_modifyitems(items):
    """Without a framework the audit still runs, and says so, but its outputs are compared only in CI."""
    if os.environ.get("CI", "").lower() == "true" or all(_is_installed(*wanted) for wanted in AUDITED.items()):
        return
    for item in items:
        if item.path.name == "audit.ipynb":
            item.options["check"] = False
