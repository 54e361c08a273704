import re
from pathlib import Path

import pytest

from safety_ledger.domain.errors import InvalidSettings
from safety_ledger.infrastructure.settings.file import read_settings
from support.processes import cli

MANUAL = Path(__file__).parents[3] / "docs/how-to/single-sign-on.md"
EXAMPLE = "\n".join(re.findall(r"```toml\n(.*?)```", MANUAL.read_text(), re.DOTALL))


def read(home, text):
    (home / "safety-ledger.toml").write_text(text)
    return read_settings(home).console.oidc


@pytest.mark.parametrize("pasted", ["", "/", " ", "/.well-known/openid-configuration"])
def test_the_manuals_example_gives_what_it_says(tmp_path, pasted):
    oidc = read(tmp_path, EXAMPLE.replace("id.example.com", f"id.example.com{pasted}"))
    assert (oidc.issuer, oidc.people) == (
        "https://id.example.com",
        {"reviewer@example.com": "reviewer"},
    )
    [grant] = oidc.groups["Billing team"].grants
    assert (grant.resource, grant.scope) == ("shop", ("orders", "invoices"))


@pytest.mark.parametrize(
    ("written", "instead", "said"),
    [
        (', grants = ["crm"]', "", "groups.support: needs grants"),
        ('["crm"]', "[]", "groups.support: needs grants"),
        ('["crm"]', '[""]', "is not a grant"),
        ('["crm"]', '["crm:"]', "is not a grant"),
        ('["crm"]', '["crm:read: "]', "is not a grant"),
        ('["crm"]', '"crm"', "support.grants"),
        ('grants = ["crm"]', 'grant = ["crm"]', "no such setting"),
        ('"admin" }', '"admin", grants = ["crm"] }', "an admin has every resource"),
        ('"admin" }', '"admin", grants = [] }', "an admin has every resource"),
        ('"admin" }', '"agent" }', "platform.role"),
        ("https://id", "http://id", "only for loopback"),
        ("https://id", "id", "issuer: must be"),
        ('" = "reviewer"', '" = "ledger"', "built in"),
        ('" = "reviewer"', '" = "a"\n"Reviewer@example.com" = "b"', "twice"),
    ],
)
def test_a_mistake_that_could_widen_someone_stops_the_ledger(tmp_path, written, instead, said):
    with pytest.raises(InvalidSettings, match=said):
        read(tmp_path, EXAMPLE.replace(written, instead))


def test_doctor_lists_a_grant_on_no_resource(world, guard):
    guard("CREATE TABLE notes (id INTEGER PRIMARY KEY)", "crm")
    world.restart(EXAMPLE)
    done = cli("doctor", env=world.environment())
    assert done.returncode == 1
    assert [it for it in done.stdout.splitlines() if "group" in it] == [
        "shop: The group 'Billing team' names it, and there is no such resource."
    ]
