import re
from pathlib import Path

import pytest

from safety_ledger.infrastructure.settings.file import read_settings

ROOT = Path(__file__).parents[1]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")])


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_links_lead_somewhere_and_its_settings_load(page, tmp_path):
    text = page.read_text()
    links = re.findall(r"\]\((?!\w+:)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
    for example in re.findall(r"```toml\n(?!\[mcp_servers)(.*?)```", text, re.DOTALL):
        (tmp_path / "safety-ledger.toml").write_text(example)
        assert read_settings(tmp_path).model_fields_set
