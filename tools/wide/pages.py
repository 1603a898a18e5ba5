"""Every page of the console in Chromium, from asking for its address until it is drawn."""

import re
import shutil

from playwright.sync_api import sync_playwright

from gangline.api.routes.console_files import FOLDER
from tools.wide.routes import earlier

KIND = "page"
LEFT_OUT = {"is drawn before any question to the cluster": ["sign-in"]}
_DRAWN = "main[aria-busy=false] h1"
_TWO_FRAMES = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def every_page():
    return {path.stem for path in (FOLDER / "pages").iterdir()}


def time_pages(client, watch):
    """Returns the pages that it drew."""
    giant, last = (client.job(name)["id"] for name in ("giant", "last"))
    places = {
        "overview": "",
        "overview (earlier)": f"?at={earlier(client)}",
        "jobs": "jobs",
        "jobs (waiting)": "jobs?state=pending,restarting",
        "jobs (a search)": "jobs?search=needle",
        "job (giant)": f"jobs/{giant}",
        "job (last)": f"jobs/{last}",
        "nodes": "nodes",
        "node": "nodes/node-3",
        "queues": "queues",
        "reservations": "reservations",
    }
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        return set()
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 1300, "height": 900})
        page.set_default_timeout(120_000)
        page.goto(client.request("POST", "codes")["url"])
        page.wait_for_selector(_DRAWN)
        for label, place in places.items():
            page.goto("about:blank")  # so that nothing is left of the page before
            with watch.timing(KIND, f"console: {label}"):
                page.goto(f"{client.url}/#/{place}")
                page.wait_for_selector(_DRAWN)
                page.evaluate(_TWO_FRAMES)
                if problems := page.locator("main [role=alert]").all_inner_texts():
                    raise RuntimeError(problems[0])
    return {re.sub(r" \(.*", "", label) for label in places}
