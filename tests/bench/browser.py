"""The web page as `zarrplan serve` serves it, and a real Chromium to open it in. The page's tests use them too."""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

from .frame import BINARY, TOOLS

# Without these, Chromium calls its maker's servers.
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextlib.contextmanager
def served() -> Iterator[str]:
    """Runs `zarrplan serve` on a free port, and gives its address."""
    command = [str(BINARY), "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip() if server.stdout else ""
            if not address:
                raise RuntimeError(server.communicate()[1])
            yield address
        finally:
            server.terminate()


@contextlib.contextmanager
def chromium() -> Iterator[Browser]:
    """The browser that CHROMIUM names, or else the one that `make setup` found."""
    name = os.environ.get("CHROMIUM", "chromium")
    path = shutil.which(name, path=os.pathsep.join([str(TOOLS / "bin"), os.environ["PATH"]]))
    if path is None:
        raise RuntimeError(f"there is no {name}; run `make setup`, or name a browser in CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


def drop(page: Page, *paths: Path) -> None:
    """Drops files or folders on the page, as a drag from the desktop does."""
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(path) for path in paths], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 200, "y": 200, "data": data})
