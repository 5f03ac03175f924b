import re
from pathlib import Path

import pytest

import workbench as wb

PAGE = Path(__file__).parents[2] / "docs" / "your-cuda.md"


def test_the_first_example_gives_the_message_shown():
    code, shown = re.findall(r"```\w+\n(.*?)\n```", PAGE.read_text(encoding="utf-8"), re.DOTALL)[:2]
    with pytest.raises(wb.KernelFault) as caught:
        exec(code, {})
    assert f"KernelFault: {caught.value}" == shown
