"""The console's view of a log in real Chromium, with a stand-in for the API."""

from importlib.resources import files
from urllib.parse import parse_qs, urlsplit

import pytest

from gangline.api.routes.logs import PART_BYTES
from tests.cluster.test_console import CHROMIUM, playwright

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")

PAGE = """<body><script type="module">
import "./console/parts/log.js";
const model = { job: "1", attempt: 0, replica: 0, growing: false };
document.body.append(Object.assign(document.createElement("job-log"), { model }));
</script>"""
LINES = [b"x" * 10_000 + b"\n"] * 999 + [b"the last line\n"]


def serve(route):
    url = urlsplit(route.request.url)
    if url.path.startswith("/console/"):
        route.fulfill(path=files("gangline") / url.path[1:])
    elif url.path.endswith("/logs"):
        tail = int(parse_qs(url.query)["tail"][0])
        route.fulfill(body=b"".join(LINES[-tail:])[:PART_BYTES])
    else:
        route.fulfill(body=PAGE, content_type="text/html")


def test_the_end_is_shown_of_a_log_whose_lines_are_long():
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"]).new_page()
        page.route("**/*", serve)
        page.goto("http://console.invalid/")
        page.locator(".log span").wait_for()
        assert page.locator(".log").text_content().endswith("the last line\n")
