from datetime import datetime

import pytest

pytest.importorskip("ipywidgets")


@pytest.fixture
def shown():
    """All the HTML in a panel, once its run has ended."""

    def shown(panel):
        if hasattr(panel, "_job"):
            panel._job.ended.wait()
        return "".join(getattr(child, "value", "") for child in panel.children[1:])

    return shown


@pytest.fixture
def upload():
    def upload(panel, name, content):
        file = {"name": name, "type": "", "size": len(content), "content": memoryview(content)}
        panel.upload.value = (file | {"last_modified": datetime.now()},)

    return upload
