from concurrent.futures import ThreadPoolExecutor

import pytest

BUMP = {
    "resource": "db",
    "operation": "sql",
    "params": {"statement": "UPDATE customers SET n = n + 1 WHERE id = 1"},
}


def post(world, who, path, body, key="key-1"):
    return world.http(who).post(path, json=body, headers={"Idempotency-Key": key})


def test_racing_repeats_of_a_proposal_make_one_action(world, shop):
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda _: post(world, "reviewer", "/v1/actions", BUMP), range(6)))
    assert {answer.status_code for answer in answers} == {201}
    assert len({(answer.json()["id"], answer.json()["run_id"]) for answer in answers}) == 1
    assert shop.one("SELECT n FROM customers WHERE id = 1") == 1


def test_a_key_belongs_to_its_caller(world, shop):
    ids = {post(world, who, "/v1/actions", BUMP).json()["id"] for who in ("agent", "reviewer")}
    assert len(ids) == 2


@pytest.mark.parametrize(
    ("path", "body", "change"),
    [
        ("/v1/actions", BUMP, {"reason": "another"}),
        ("/v1/freeze", {"reason": "one"}, {"reason": "another"}),
        ("/v1/principals", {"name": "one", "role": "agent"}, {"name": "another"}),
    ],
)
def test_a_key_cannot_be_used_for_another_request(world, shop, path, body, change):
    assert post(world, "admin", path, body).is_success
    answer = post(world, "admin", path, body | change)
    assert (answer.status_code, answer.json()["code"]) == (422, "IDEMPOTENCY_MISMATCH")


def test_a_repeated_rollback_gives_the_first_report(world, shop):
    world.do("DELETE FROM orders WHERE id = 10")
    first, second = (post(world, "reviewer", "/v1/runs/run/rollback", {}).json() for _ in range(2))
    assert (first, first["restored_count"]) == (second, 1)


def test_a_repeated_rejection_is_no_error(world, shop):
    path = f"/v1/actions/{world.propose('DELETE FROM orders WHERE id = 10').id}/reject"
    assert [post(world, "reviewer", path, {}).json()["status"] for _ in range(2)] == [
        "rejected"
    ] * 2


def test_a_token_is_shown_once(world):
    body = {"name": "new", "role": "agent"}
    first, second = (post(world, "admin", "/v1/principals", body) for _ in range(2))
    assert (first.status_code, second.status_code) == (201, 201)
    assert (first.json()["token"][:3], second.json()["token"]) == ("sl_", None)


def test_a_refused_call_can_be_tried_again_under_its_key(world, shop):
    assert post(world, "reviewer", "/v1/runs/run/rollback", {}).status_code == 404
    world.do("DELETE FROM orders WHERE id = 10")
    assert post(world, "reviewer", "/v1/runs/run/rollback", {}).json()["status"] == "rolled_back"
