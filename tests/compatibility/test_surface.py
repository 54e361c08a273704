"""A program written against a release keeps working: see docs/reference/compatibility.md."""

import pytest
from compatibility.surface import broken, released, surface

SHOW = "command safety-ledger show"


@pytest.fixture(scope="module")
def now():
    return surface()


def test_nothing_that_was_released_is_gone_or_changed(now):
    assert broken(released(), now) == []


def test_whatever_is_new_was_accepted(now):
    assert sorted(now - released()) == [], "Accept these: python tests/compatibility/surface.py"


def test_no_public_model_is_named_after_its_module(now):
    """That is what becomes of two classes with one name."""
    assert [line for line in now if line.startswith("model ") and "__" in line.split()[1]] == []


@pytest.mark.parametrize(
    ("lines", "faults"),
    [
        ({f"{SHOW}: takes --json, flag", f"{SHOW}: takes --wide, flag"}, 0),
        ({f"{SHOW}: takes --json, flag", f"{SHOW}case: requires --id, value"}, 0),
        ({f"{SHOW}: takes --json, flag", f"{SHOW}: requires --id, value"}, 1),
        ({f"{SHOW}: takes --json, value"}, 1),
    ],
    ids=["a new option", "a new command", "a new demand", "a change"],
)
def test_only_an_addition_is_harmless(lines, faults):
    assert len(broken({f"{SHOW}: takes --json, flag"}, lines)) == faults
