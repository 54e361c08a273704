"""No page hides a change, or words it as more or less than it is. Over HTTP, with no browser."""

import csv
import html
import io
import re

import pytest

from safety_ledger.api.cli.demo.crm import read, write
from support.browsing import words
from support.folder_oracle import Folder
from support.processes import cli

ONE = "UPDATE contacts SET phone = '555' WHERE id = 70"
BROWSER = {"Accept": "text/html"}


def marked(reply, tag):
    return [html.unescape(it) for it in re.findall(f"<{tag}>([^<]*)</{tag}>", reply.text)]


def link(reply, text):
    return html.unescape(re.search(f'href="([^"]*)"[^>]*>(<svg.*?</svg>)?{text}<', reply.text)[1])


@pytest.fixture
def overwrite(world, tmp_path):
    def overwrite(old, new):
        world.admin.add_resource("files", Folder(tmp_path / "files", {"a.txt": old}).url)
        return world.agent.propose("files", "write", {"path": "a.txt", "content": new})

    return overwrite


@pytest.mark.parametrize("lines", [1_700, 8_000], ids=["26 KB", "126 KB"])
def test_each_changed_line_of_a_file_is_shown_before_and_after_it_runs(
    world, overwrite, visitor, lines
):
    old = "".join(f"setting {n} = on\n" for n in range(1, lines))
    new = old.replace(" 700 = on", " 700 = off").replace(" 1400 = on", " 1400 = never")
    action, reviewer = overwrite(old, new), visitor("reviewer")
    for _ in ("waiting", "executed"):
        page = reviewer.get(f"/actions/{action.id}")
        assert (marked(page, "del"), marked(page, "ins")) == (["on", "on"], ["off", "never"])
        assert "1399 setting 1399 = on 1400 - setting 1400 = on 1400 +" in words(page)
        world.approve(action)


def test_a_text_that_is_not_at_hand_is_never_null_or_someone_elses(
    world, overwrite, visitor, tmp_path
):
    action = overwrite("word " * 22_400, "short")
    (tmp_path / "files" / "a.txt").write_text("written since")
    page = words(visitor("reviewer").get(f"/actions/{action.id}"))
    assert "112,000 bytes that can no longer be read here → short" in page
    assert "written since" not in page
    printed = cli("show", action.id, env=world.environment("reviewer")).stdout
    assert "(112,000 bytes, too large to show)" in " ".join(printed.split())


def test_what_a_page_leaves_out_is_counted_and_one_link_away(world, guard, visitor):
    text = "".join(f"line {n}\n" for n in range(2_000))
    guard(f"CREATE TABLE t (id INTEGER PRIMARY KEY, body); INSERT INTO t VALUES (1, '{text}')")
    action = world.propose("UPDATE t SET body = replace(body, '0' || char(10), 'x' || char(10))")
    reviewer, env = visitor("reviewer"), world.environment("reviewer")

    page = reviewer.get(f"/actions/{action.id}")
    assert "more of the 200 changed places" in words(page)
    whole = reviewer.get(link(page, "Show all of it"))
    assert len(marked(whole, "ins")) == 200
    assert reviewer.get(link(whole, "Download as JSON")).json()["before"]["body"] == text
    assert "--whole" in cli("show", action.id, env=env).stdout
    assert cli("show", action.id, "--whole", env=env).stdout.count("{+") == 200

    world.approve(action)
    history = reviewer.get("/audit/item?resource=db&collection=t&key=1")
    assert len(marked(reviewer.get(link(history, "Show all of it")), "ins")) == 200
    assert reviewer.get(link(page, "Show all of it")).headers["location"] == f"/actions/{action.id}"


def test_the_queues_dialog_leaves_nothing_out_without_saying_so(world, guard, tmp_path, visitor):
    long = "the same start " * 20
    guard(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, a, b, c, d, e, f); WITH RECURSIVE n(i) AS "
        "(SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 200) "
        f"INSERT INTO t SELECT i, 0, 0, 0, 0, 0, '{long}yes' FROM n"
    )
    world.propose(f"UPDATE t SET a = 1, b = 2, c = 3, d = 4, e = 5, f = '{long}no' WHERE id = 1")
    world.propose("UPDATE t SET a = id WHERE id <= 12")
    world.propose("UPDATE t SET a = id WHERE id <= 150")
    names = [f"build/{n}.log" for n in range(7)]
    (folder := Folder(tmp_path / "files", dict.fromkeys(names, "x"))).age()
    world.admin.add_resource("files", folder.url)
    world.agent.propose("files", "delete", {"paths": names})

    page = words(visitor("reviewer").get("/"))
    assert re.search(r"a 0 → 1 b 0 → 2 c 0 → 3 d 0 → 4 e 0 → 5 f ….*start yes no", page)
    assert "e 0 → 5, 1 more" in page
    assert all(f"Delete files {name}" in page for name in names)
    assert "Not shown: 2 more items" in page
    assert "Not shown: 150 items" in page


@pytest.fixture
def two_approvers(world):
    world.restart('[[checker.rules]]\nname = "Four eyes"\napprovers = 2')


def test_a_first_approver_of_two_is_told_that_nothing_runs(world, two_approvers, crm, visitor):
    action = world.propose(ONE)
    reviewer, admin, address = visitor("reviewer"), visitor("admin"), f"/actions/{action.id}"
    assert "approval 1 of 2. It then waits" in words(admin.get(address))

    reviewer.submit(f"{address}/approve", digest=action.preview.digest, seen=action.state)
    page = words(reviewer.get(address))
    assert "Approval 1 of 2 is recorded. It has not run." in page
    assert "runs at once" not in page
    assert "1 of 2 approvals, by reviewer" in words(reviewer.get("/"))

    admin.submit(f"{address}/approve", digest=action.preview.digest, seen=action.state)
    page = words(admin.get(address))
    assert "nothing was done. reviewer approved it." in page
    assert "approval 2 of 2. It runs at once" in page
    assert read(crm)["contacts"][69][2] is None


def test_what_never_ran_is_worded_as_that(world, crm, guard, visitor):
    rejected = world.reviewer.reject(world.propose("DELETE FROM notes WHERE id < 7").id, "No")
    page = words(visitor("reviewer").get(f"/actions/{rejected.id}"))
    for said in ("Would have deleted 6 notes", "6 not deleted", "What would have changed"):
        assert said in page
    assert "6 deleted" not in page
    assert "Would have changed 6" in cli("show", rejected.id, env=world.environment()).stdout

    guard(
        "CREATE TABLE teams (id INTEGER PRIMARY KEY); CREATE TABLE users (team REFERENCES teams);"
        "INSERT INTO teams VALUES (1), (2), (3); INSERT INTO users VALUES (1)",
        "hr",
    )
    assert world.propose("DELETE FROM teams WHERE id < 3", resource="hr").preview is None
    assert "Delete 2 teams" in words(visitor("reviewer").get("/"))


def test_an_edit_form_changes_only_the_fields_that_were_edited(world, overwrite, visitor):
    content = "one\r\ntwo\u202e"
    action, reviewer = overwrite("old", content), visitor("reviewer")
    fields = re.findall(
        r'name="(param-\d)"[^>]*>\n(.*?)</textarea>',
        reviewer.get(f"/actions/{action.id}").text,
        re.S,
    )
    form = {name: html.unescape(text) for name, text in fields} | {"edited": "yes"}

    def submit(changed):
        return reviewer.submit(f"/actions/{action.id}/edit", **form | changed).json()

    assert "Nothing was edited" in submit({})["detail"]
    assert "'content' is not valid JSON" in submit({"param-1": "one"})["detail"]
    new = world.admin.action(submit({"param-0": "b.txt"})["location"].rpartition("/")[2])
    assert new.params == {"path": "b.txt", "content": content}


def test_a_dry_run_has_an_address_that_survives_a_reload_and_a_sign_in(world, crm, visitor):
    world.do(ONE)
    reviewer = visitor("reviewer")
    address = reviewer.submit("/rollback/check", run_id="run").json()["location"]
    assert "1 item would be restored" in words(reviewer.get(address))

    reviewer.cookies.clear()
    page = {"Referer": f"{reviewer.base_url}{address}"}
    for refused in (reviewer.get(address), reviewer.post("/rollback", headers=page)):
        form = reviewer.get(refused.headers["location"])
        assert html.unescape(re.search(r'name="next" value="(.*?)"', form.text)[1]) == address


def test_a_browser_is_never_answered_in_json(world, visitor):
    reviewer = visitor("reviewer")
    for form, page in {
        "/rollback/check": "/runs",
        "/audit/verify": "/audit",
        "/actions/a/approve": "/actions/a",
        "/decide": "/",
    }.items():
        assert reviewer.get(form, headers=BROWSER).headers["location"] == page
    missing = reviewer.get("/nothing", headers=BROWSER)
    assert (missing.status_code, "There is no such page" in missing.text) == (404, True)
    assert reviewer.get("/nothing").json()["code"] == "NOT_FOUND"


def test_the_audit_page_and_its_csv_have_peoples_words(world, crm, visitor):
    action = world.propose(ONE, reason="=Their number changed")
    world.reviewer.approve(action.id, action.preview.digest, message="Rang them, café")
    world.reviewer.freeze("Quarter end")
    reviewer = visitor("reviewer")

    def exported():
        rows = csv.DictReader(io.StringIO(reviewer.get("/audit/export?format=csv").text))
        said = {row["type"]: row["words"] for row in rows}
        return [said[it] for it in ("action.proposed", "action.approved", "freeze.declared")]

    assert exported() == ["'=Their number changed", "Rang them, café", "Quarter end"]
    world.admin.unfreeze("Books closed")
    page = words(reviewer.get("/audit"))
    assert all(it in page for it in ("number changed", "Rang them", "Quarter end", "Books closed"))
    world.admin.purge("run")
    assert exported() == ["", "", "Quarter end"]


def test_an_item_is_found_as_people_type_it(world, crm, visitor):
    action, reviewer = world.do(ONE), visitor("reviewer")
    for table, key in (("Contacts", "70"), ("contacts", "70 "), (' "CONTACTS"', " 70")):
        query = {"resource": "db", "collection": table, "key": key}
        assert "phone NULL 555" in words(reviewer.get("/audit/item", params=query))
        assert action.id[:8] in words(reviewer.get("/audit", params=query))
        assert [it.action_id for it in world.reviewer.blame("db", table, key)] == [action.id]
        assert "Updated 1 contact" in words(reviewer.get("/runs", params={"table": table}))
    for page in ("/audit", "/audit/item"):
        missed = words(reviewer.get(f"{page}?resource=db&collection=contact&key=70"))
        assert "Did you mean 'contacts'?" in missed


def test_an_agents_page_keeps_its_complaints_and_pauses_above_the_figures(world, visitor):
    world.reviewer.pause_agent("agent", "It looped")
    world.admin.resume_agent("agent", "The loop is mended")
    world.reviewer.complain("agent", "It wrote to the wrong people", severe=True)
    world.reviewer.pause_agent("agent", "Until Monday")
    top = words(visitor("reviewer").get("/agents/agent")).partition("Error rate")[0]
    for said in ("Paused Until Monday", "Severe It wrote", "It looped", "admin: The loop is"):
        assert said in top


def test_a_form_from_an_older_page_is_refused_with_what_changed(world, crm, visitor):
    world.admin.set_stage("agent", "monitored", "Good")
    old, admin = world.admin.freeze("The first"), visitor("admin")
    page = admin.get("/agents/agent").text
    world.reviewer.complain("agent", "Rude", severe=True)
    world.admin.unfreeze("Over")
    new = world.reviewer.freeze("The second")

    def send(form):
        address, inside = re.search(
            f'id="{form}-form"[^>]*action="(.*?)"(.*?)</form>', page, re.S
        ).groups()
        fields = dict(re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', inside))
        return admin.submit(
            address, **{"stage": "supervised"} | fields, message="Go", reason="Go"
        ).json()

    for form in ("promote", "demote", "review"):
        assert "reviewer made a severe complaint" in send(form)["detail"]
    assert "Already lifted, by admin" in words(admin.get(send(f"lift-{old.id}")["location"]))
    assert world.admin.report_card("agent").stage == "supervised"
    assert [it.id for it in world.admin.freezes()] == [new.id]


def test_a_batch_does_not_reject_what_has_a_new_preview(world, crm, visitor):
    action, reviewer = world.propose(ONE), visitor("reviewer")
    chosen = re.search(r'id="choose-[^"]*" value="(.*?)"', reviewer.get("/").text)[1]
    write(crm, "UPDATE contacts SET phone = 'theirs' WHERE id = 70")
    visitor("admin").submit("/decide", verb="approve", chosen=chosen)
    address = reviewer.submit("/decide", verb="reject", chosen=chosen).json()["location"]
    assert f"theirs → 555 {action.id[:8]}" in words(reviewer.get(address))
    assert world.admin.action(action.id).status == "pending"


def test_the_queue_names_the_one_item_that_a_risk_is_about(world, visitor, tmp_path):
    (folder := tmp_path / "named").mkdir()
    (folder / "<b>.txt").write_text("old")
    world.admin.add_resource("named", f"file://{folder}")
    world.agent.propose("named", "write", {"path": "<b>.txt", "content": "new"})
    assert "<bdi>&lt;b&gt;.txt</bdi> · 1 of the files" in visitor("reviewer").get("/").text


@pytest.mark.parametrize(
    ("operation", "params", "summary"),
    [
        ("delete", {"paths": ["a.txt"]}, "It removes 1 file."),
        ("write", {"path": "a.txt", "content": "new"}, "It overwrites 1 file."),
        ("move", {"source": "a.txt", "destination": "b.txt"}, "It moves 1 file."),
    ],
)
def test_the_verdict_does_not_repeat_the_heading(
    world, visitor, tmp_path, operation, params, summary
):
    (folder := tmp_path / "files").mkdir()
    (folder / "a.txt").write_text("old")
    world.admin.add_resource("files", f"file://{folder}")
    action = world.agent.propose("files", operation, params)
    assert action.validation.reasoning.startswith(summary)
    assert summary not in words(visitor("reviewer").get(f"/actions/{action.id}"))
