"""A rollback's report tells a resource that is down from a conflict."""

import re

ROWS = "CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1), (2)"


def test_the_runs_page_names_it(world, guard, request):
    files = {name: guard(ROWS, name) for name in ("down", "up")}
    for name in files:
        world.do("DELETE FROM t WHERE id = 1", resource=name)
    world.restart()
    files["down"].path.unlink()
    world.roll_back(on_conflict="skip_items")
    page = request.getfixturevalue("visitor")("reviewer").get("/runs/run").text
    assert "0 conflicts, 1 resource unavailable" in page
    assert "<bdi>down</bdi> is unavailable, so 1 action must wait" in page
    assert 'class="card conflict"' not in page


def test_a_dry_run_names_it_and_the_rest_can_be_rolled_back(world, guard, request):
    files = {name: guard(ROWS, name) for name in ("down", "up")}
    for name in files:
        world.do("DELETE FROM t WHERE id = 1", resource=name)
    world.restart()
    files["down"].path.unlink()
    reviewer = request.getfixturevalue("visitor")("reviewer")
    form = {"csrf": reviewer.csrf, "run_id": "run"}
    page = reviewer.post("/rollback/check", data=form, follow_redirects=True).text
    assert "<bdi>down</bdi> is unavailable, so 1 action must wait" in page
    shown = dict(re.findall(r'name="(digest|on_conflict)" value="(\w+)"', page))
    reviewer.submit("/rollback", run_id="run", **shown).raise_for_status()
    assert files["up"].one("SELECT count(*) FROM t") == 2
