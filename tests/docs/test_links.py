import re

from gangline.cli import catalog
from gangline.cli.settings.known import general
from tests.support.pages import PAGES, ROOT, anchors, links


def test_every_relative_link_and_anchor_resolves():
    broken = []
    for page in PAGES:
        for link in (each for each in links(page) if "://" not in each):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in PAGES[1:]} - set(links(PAGES[0])) == set()


def test_every_page_that_a_message_names_exists():
    sources = "".join(file.read_text() for file in (ROOT / "streams").rglob("*.py"))
    named = set(re.findall(r"\bdocs/\w+\.md", sources))
    assert named
    assert {name for name in named if not (ROOT / name).exists()} == set()


def test_the_reference_has_every_command_and_general_setting():
    def lacking(page, names):
        return {name for name in names if f"`{name}`" not in (ROOT / "docs" / page).read_text()}

    assert lacking("cli.md", catalog.COMMANDS) == set()
    assert lacking("settings.md", [each.name for each in general()]) == set()
