"""A pytest plugin that gives generated tests their seeds, and totals what came of their runs.

`@pytest.mark.seeds(3, 500)` gives a test the seeds 0 to 2 in CI, and 0 to 499 in `make generated`.
With `batch`, the test takes a range of `seeds` in place of one `seed`, to share a costly fixture.
"""

import re
from collections import Counter, defaultdict

import pytest

RESTORED, REFUSED = "restored", "refused"
CAUTIOUS = "refused, where the model would restore"
UNVERIFIED = "restored, and reported as unverified"


def pytest_addoption(parser):
    parser.addoption(
        "--seeds", help="which seeds generated tests play: a part such as 1/1 or 2/10, or one seed"
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "seeds(quick, full, batch): a generated test")


def pytest_generate_tests(metafunc):
    if not (marker := metafunc.definition.get_closest_marker("seeds")):
        return
    seeds = _chosen(metafunc.config.getoption("seeds"), *marker.args)
    if batch := marker.kwargs.get("batch"):
        batches = [seeds[at : at + batch] for at in range(0, len(seeds), batch)]
        metafunc.parametrize("seeds", batches, ids=lambda it: f"{it[0]}-{it[-1]}")
    else:
        metafunc.parametrize("seed", seeds)


def _chosen(option, quick, full):
    if option is None:
        return range(quick)
    if option.isdecimal():
        return range(int(option), int(option) + 1)
    part, parts = map(int, option.split("/")) if re.fullmatch(r"\d+/\d+", option) else (0, 0)
    if not 1 <= part <= parts:
        raise pytest.UsageError(f"--seeds takes a part such as 2/10, or one seed, not {option!r}")
    return range(full * (part - 1) // parts, full * part // parts)


def outcome(*, was_restored, model_restores):
    return RESTORED if was_restored else CAUTIOUS if model_restores else REFUSED


@pytest.fixture
def outcomes(request, record_property):
    """Counts the test's runs by what their rollback did."""
    counted, given = Counter(), request.node.callspec.params
    yield counted
    others = (str(it) for name, it in given.items() if name not in ("seed", "seeds"))
    name = " ".join([request.node.nodeid.partition("::")[0], *others])
    record_property("outcomes", (name, dict(counted)))


def pytest_terminal_summary(terminalreporter, config):
    if config.getoption("seeds") is None:
        return
    totals = defaultdict(Counter)
    for report in terminalreporter.stats.get("", ()):  # Setups and teardowns that passed.
        if found := dict(report.user_properties).get("outcomes"):
            totals[found[0]].update(found[1])
    terminalreporter.section("generated runs")
    for name, counted in [*sorted(totals.items()), ("All", sum(totals.values(), Counter()))]:
        kinds = "; ".join(f"{count:,} {kind}" for kind, count in sorted(counted.items()))
        terminalreporter.line(f"{name}: {counted.total():,} ({kinds})")
