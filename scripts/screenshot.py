"""Makes docs/dashboard.svg from the demo: `uv run python scripts/screenshot.py`."""

import asyncio
import os
from pathlib import Path

from sagaflow_tui.demo import Demo
from sagaflow_tui.text.lines import text_of

PICTURE = Path(__file__).parent.parent / "docs" / "dashboard.svg"
WANTED = ("critic 2: expiry: silent model", "? asks", "✓ done    critic 1", "token from the past")


async def main() -> None:
    os.environ.pop("NO_COLOR", None)
    with Demo() as demo:
        app = demo.dashboard()
        async with app.run_test(size=(124, 32)) as pilot, asyncio.timeout(120):
            while not all(text in text_of(app.main.canvas.lines) for text in WANTED):
                await asyncio.sleep(0.05)
            await pilot.press("enter")
            picture = app.export_screenshot(title="sagaflow-tui --demo", simplify=True)
    # Or some renderers drop the spaces that open a piece of text.
    PICTURE.write_text(picture.replace("<svg ", '<svg xml:space="preserve" ', 1), "utf-8")
    print(PICTURE)


if __name__ == "__main__":
    asyncio.run(main())
