"""Runs the code examples of the manual."""

import re
import subprocess
import sys
from pathlib import Path

from support.paths import ROOT


def run_page(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert blocks
    Path("page.py").write_text("\n".join(blocks), "utf-8")
    result = subprocess.run([sys.executable, "page.py"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
