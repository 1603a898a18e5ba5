"""The console in real Chromium, against a real cluster."""

import json
import re
import shutil
import time

import pytest

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = [pytest.mark.kafka, pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")]

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
ESCAPES, SHOWN = "\x1b[31mred\x1b]0;title\x07", "␛[31mred␛]0;title␇"


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])


@pytest.fixture
def visit(browser):
    """Each visit is a browser of its own. None may meet a script error or a policy violation."""
    contexts, trouble = [], []

    def visit(url):
        contexts.append(browser.new_context(viewport={"width": 1300, "height": 900}))
        page = contexts[-1].new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: trouble.append(error.stack))
        page.on("dialog", lambda dialog: trouble.append(dialog.message))
        page.on("console", lambda said: "Policy" in said.text and trouble.append(said.text))
        page.goto(url)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert trouble == []


def go(page, place):
    page.evaluate("place => { location.hash = place }", place)


def act(page, verb, **fields):
    page.locator("main").get_by_role("button", name=verb, exact=True).first.click()
    for label, text in fields.items():
        page.locator("dialog").get_by_label(label).first.fill(text)
    page.locator("dialog").get_by_role("button", name=verb).click()
    expect(page.locator("dialog")).to_be_hidden()


def state(page):
    return page.locator(".heading .badge")


def test_a_job_from_submission_through_a_fault_to_its_past(cluster, visit):
    page = visit(cluster.json("console")["url"])
    expect(page.locator("node-map canvas")).to_be_visible()
    expect(page.locator(".chart")).to_be_visible()
    assert "code" not in page.url
    before = time.time()

    page.keyboard.press("s")
    page.get_by_label("Job file", exact=False).first.fill(f"name: {MARKUP}\nreplica: 2")
    page.get_by_role("button", name="Submit", exact=True).click()
    expect(page.locator("dialog .problems")).to_contain_text("replica")
    command = ["sh", "-c", 'echo "$SAY"; sleep 600']
    job = {"name": "on-screen", "devices": 1, "command": command, "env": {"SAY": MARKUP + ESCAPES}}
    page.locator("textarea").fill(json.dumps(job))
    page.get_by_role("button", name="Dry run").click()
    expect(page.locator(".trials")).to_contain_text("would run on node-")
    page.get_by_role("button", name="Submit", exact=True).click()
    expect(state(page)).to_have_text("running")
    expect(page.locator(".log")).to_contain_text(MARKUP + SHOWN)

    row, untroubled = cluster.json("show", "on-screen"), time.time()
    node, (device,) = row["placement"][0]["node"], row["placement"][0]["devices"]
    fault = ["fault", node, f"--device={device}", "--code=xid-54"]
    cluster.call(*fault, f"--message={MARKUP}")
    expect(page.locator(".trace")).to_contain_text([f"xid-54 on {node} device {device}"])
    expect(page.locator(".trace")).to_contain_text([MARKUP])
    expect(page.locator(".trace")).to_contain_text(["Running again after"])
    act(page, "Cancel job")
    expect(state(page)).to_have_text("cancelled")
    assert page.locator("main img, main pre b").count() == 0

    page.get_by_role("link", name=f"See {node} at that moment").click()
    expect(state(page)).to_have_text("degraded")
    expect(page.get_by_role("button", name="Cordon")).to_be_disabled()
    page.keyboard.press("l")
    act(page, "Release")
    expect(state(page)).to_have_text("ready")

    cluster.call(*fault, "--clear", status=None)
    go(page, f"/jobs?search=on-screen&at={untroubled}")
    expect(page.locator("tbody .badge")).to_have_text(["running"])
    page.locator("tbody a").click()
    expect(page.locator(".attempts > li")).to_have_count(1)
    go(page, f"/jobs/{row['id']}?at={before}")
    expect(page.locator("main")).to_contain_text("Not there at that time")
    page.get_by_label("Time shown").press("End")
    expect(state(page)).to_have_text("cancelled")
    page.get_by_label("Time shown").press("Home")
    expect(page.locator("main")).to_contain_text("Not there at that time")
    expect(page).to_have_url(re.compile(r"\?at=\d"))

    token = cluster.json("token create", "--user=eve", "--role=user")["token"]
    other = visit(page.url.partition("#")[0])
    other.get_by_label("Token").fill(token)
    other.keyboard.press("Enter")
    for when in ("", f"?at={untroubled}"):
        with other.expect_response(
            re.compile(rf"v1/console/jobs/\w+{'.at' if when else '$'}")
        ) as got:
            go(other, f"/jobs/{row['id']}{when}")
        assert "on-screen" in got.value.text() and "SAY" not in got.value.text()
        expect(other.locator("main")).to_contain_text("Its output is private")
    go(other, f"/nodes/{node}")
    expect(state(other)).to_have_text("ready")
    assert other.locator("main button").count() == 0


def test_names_and_labels_stay_text_on_every_page(cluster, visit):
    """The API refuses such names, so they are put into its answers on the way."""
    job = cluster.start("innocent", "sleep 600", "--devices=1")["id"]
    node = cluster.reach(job, "running")["placement"][0]["node"]
    page = visit(cluster.json("console")["url"])

    def tamper(route):
        hostile = json.dumps(MARKUP + ESCAPES)
        text = re.sub(
            r'"(innocent|default|pool 0|gangline.emulated)"',
            lambda _: hostile,
            route.fetch().text(),
        )
        route.fulfill(body=text, content_type="application/json")

    page.route(re.compile(r"/v1/(console/(overview|jobs|nodes|queues)|jobs\?)"), tamper)
    for place, holder in [
        ("/jobs", "tbody"),
        (f"/jobs/{job}", "h1"),
        (f"/nodes/{node}", ".facts"),
        ("/nodes", "tbody"),
        ("/queues", "tbody"),
    ]:
        go(page, place)
        expect(page.locator(f"main {holder}").first).to_contain_text(MARKUP + SHOWN)
        assert page.locator("main img, main b:text('bold')").count() == 0
    page.unroute_all(behavior="ignoreErrors")


def test_nodes_queues_and_keys(cluster, visit):
    link = cluster.json("console")["url"]
    page = visit(link)
    page.get_by_label("Filter by node, rack or job").fill("node-1")
    expect(page.locator("node-map canvas")).to_have_attribute("aria-label", re.compile("of 1 node"))
    page.locator("node-map canvas").press("ArrowRight")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("node-1")
    act(page, "Cordon", Reason=MARKUP + ESCAPES)
    expect(page.locator(".notice")).to_contain_text(MARKUP + SHOWN)
    act(page, "Drain")
    expect(state(page)).to_have_text("drained")
    page.keyboard.type("gn")
    listed = page.locator("tr", has_text="node-1").locator(".badge")
    expect(listed).to_have_text("drained")
    cluster.call("uncordon", "node-1")
    expect(listed).to_have_text("ready")

    cluster.start("too-large", "true", "--devices=2", "--replicas=3")
    page.keyboard.press("/")
    page.keyboard.type("too-l")
    expect(page.get_by_role("listbox")).to_contain_text("too-large")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Why it waits")).to_contain_text("never fit")
    page.keyboard.type("go")
    expect(page.get_by_label("Needs a person")).to_contain_text("too-large")
    page.keyboard.type("gq")
    expect(page.locator("tr", has_text="default").locator("td").last).to_have_text("1")
    window = ["rewiring", "--maintenance=node-1", "--from=in 2d", "--for=12h"]
    page.keyboard.type("gr")
    expect(page.locator("main")).to_contain_text("Nothing is reserved")
    cluster.call("reservation", "add", *window)
    expect(page.locator(".calendar .block")).to_have_attribute("title", re.compile("^1 node"))
    booked = time.time()
    cluster.call("reservation", "delete", "rewiring")
    expect(page.locator("main")).not_to_contain_text("upcoming")
    go(page, f"/reservations?at={booked}")
    expect(page.locator("main")).to_contain_text("upcoming")
    page.keyboard.press("t")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")

    assert page.evaluate("() => { try { document.body.innerHTML = '<b>' } catch { return true } }")
    served = page.request.get(page.url)
    assert "frame-ancestors 'none'" in served.headers["content-security-policy"]
    assert page.request.get(served.url.partition("#")[0] + "v1/console/overview").status == 401
    expect(visit(link).get_by_role("alert")).to_contain_text("Could not sign in")
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("h1")).to_have_text("Sign in to Gangline")
