"""Takes the README's picture from a real session. Run it from the repository's root: python docs/screenshot.py"""

import asyncio
import os
import re
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, "tests/helpers")
from driving import live


async def main():
    async with live("sample:images", size=(100, 28), workers=[1]) as user:
        await user.measured(1)
        await asyncio.sleep(8)
        await user.press("right")
        await asyncio.sleep(9)
        picture = re.sub(r"@font-face \{.*?\}", "", user.app.export_screenshot(), flags=re.DOTALL)
        Path("docs/dashboard.svg").write_text(picture.replace("Fira Code", "DejaVu Sans Mono, Menlo"), encoding="utf-8")


with tempfile.TemporaryDirectory() as home:
    os.environ["DLTUI_HOME"] = home
    asyncio.run(main())
