import re
from pathlib import Path

import pytest

from safety_ledger.infrastructure.settings.file import read_settings

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "examples/README.md"])


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_the_index_lists_every_page():
    docs = ROOT / "docs"
    pages = {str(page.relative_to(docs)) for page in docs.rglob("*.md")} - {"README.md"}
    assert pages - set(re.findall(r"\]\((.*?)\)", (docs / "README.md").read_text())) == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_its_links_lead_somewhere_and_its_settings_load(page, tmp_path):
    text = page.read_text()
    links = re.findall(r"\]\((?!\w+:)([^)]+)", text)
    assert [link for link in links if not leads_somewhere(page, link)] == []
    for example in re.findall(r"```toml\n(?!\[mcp_servers)(.*?)```", text, re.DOTALL):
        (tmp_path / "safety-ledger.toml").write_text(example)
        assert read_settings(tmp_path).model_fields_set
