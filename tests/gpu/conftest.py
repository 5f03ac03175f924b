import pytest

import workbench as wb


@pytest.fixture(scope="session", autouse=True)
def _needs_the_emulator():
    if reason := wb.backends.why_unavailable("emulator"):
        pytest.skip(reason)


@pytest.fixture(params=[False, True], ids=["unchecked", "checked"])
def checked(request):
    return request.param
