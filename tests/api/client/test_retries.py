import httpx2
import pytest

from safety_ledger import (
    Client,
    InvalidRequest,
    LedgerError,
    NoAnswer,
    NotFound,
    ResourceUnavailable,
    Toolbox,
)
from safety_ledger.api.client import connection, reporting
from support.processes import free_port
from support.served import BUMP


class Unreliable(httpx2.HTTPTransport):
    """Delivers each request to the real server, and loses the answers to some POSTs."""

    def __init__(self, loses, fault=None):
        super().__init__()
        self.loses, self.fault, self.sent = loses, fault or httpx2.ReadError("reset"), []

    def handle_request(self, request):
        response = super().handle_request(request)
        self.sent.append(request.url.path)
        if request.method != "POST" or self.sent.count(request.url.path) > self.loses:
            return response
        response.close()
        fault = self.fault.pop(0) if isinstance(self.fault, list) else self.fault
        if isinstance(fault, Exception):
            raise fault
        return fault


def refusal(status, code):
    return httpx2.Response(status, json={"code": code, "detail": "Not now."})


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(connection, "FIRST_PAUSE_SECONDS", 0)


def over(network, scene, who="trusted"):
    return Client(scene.url, scene.token(who), retries=3, transport=network)


@pytest.mark.parametrize("fault", [None, httpx2.Response(502, text="<h1>Bad Gateway</h1>")])
def test_a_call_whose_answer_is_lost_is_sent_again_and_happens_once(scene, fault):
    network = Unreliable(loses=2, fault=fault)
    action = over(network, scene).propose(scene.db, "sql", BUMP)
    assert (action.status, len(network.sent)) == ("executed", 3)
    assert (scene.bumps(), scene.statuses()) == (1, ["executed"])


def test_a_guarded_call_is_made_once_although_every_step_loses_an_answer(scene):
    calls = []
    guarded = Toolbox(over(Unreliable(loses=1), scene), scene.tools).guard(compensate=print)

    @guarded
    def ring(number: int):
        calls.append(number)

    ring(7)
    assert (calls, scene.statuses()) == ([7], ["executed"])


def test_a_retried_rollback_reports_what_the_first_restored(scene):
    run_id = scene.trusted.propose(scene.db, "sql", BUMP).run_id
    report = over(Unreliable(loses=1), scene).rollback(run_id)
    assert (report.status, report.restored_count, scene.bumps()) == ("rolled_back", 1, 0)


def test_when_retries_run_out_the_error_holds_the_key_to_go_on_with(scene):
    with pytest.raises(NoAnswer, match="may have taken effect") as lost:
        over(Unreliable(loses=9), scene).propose(scene.db, "sql", BUMP)
    again = scene.trusted.propose(scene.db, "sql", BUMP, idempotency_key=lost.value.idempotency_key)
    assert (again.status, scene.bumps()) == ("executed", 1)


@pytest.mark.parametrize(
    "faults",
    [
        [httpx2.ReadError("reset"), refusal(429, "RATE_LIMITED")],
        [httpx2.ReadError("reset"), refusal(401, "UNAUTHENTICATED")],
        [refusal(503, "STORE_UNAVAILABLE")],
        [refusal(500, "INTERNAL_ERROR")],
        [httpx2.Response(524, text="A timeout occurred")] * 4,
    ],
)
def test_an_error_that_may_hide_an_effect_is_not_raised_as_a_refusal(scene, faults):
    with pytest.raises(NoAnswer, match="may have taken effect") as lost:
        over(Unreliable(len(faults), list(faults)), scene).propose(scene.db, "sql", BUMP)
    scene.trusted.propose(scene.db, "sql", BUMP, idempotency_key=lost.value.idempotency_key)
    assert scene.bumps() == 1


def test_a_report_outlasts_a_restart_and_is_one_report(scene, monkeypatch):
    monkeypatch.setattr(reporting, "LONGEST_PAUSE_SECONDS", 0)
    keys = []

    class Restarting(httpx2.HTTPTransport):
        def handle_request(self, request):
            if request.url.path.endswith("/report"):
                keys.append(request.headers["Idempotency-Key"])
                if len(keys) < 7:
                    raise httpx2.ConnectError("refused")
            return super().handle_request(request)

    Toolbox(over(Restarting(), scene), scene.tools).guard(name="ring", compensate=print)(
        lambda: 1
    )()
    assert (scene.statuses(), len(set(keys))) == (["executed"], 1)


def test_a_run_whose_first_proposal_may_yet_arrive_says_so(scene):
    class Delaying(httpx2.HTTPTransport):
        def handle_request(self, request):
            if request.url.path == "/v1/actions":
                raise httpx2.ReadTimeout("")
            return super().handle_request(request)

    run = over(Delaying(), scene).run("Tidy up")
    with pytest.raises(NoAnswer, match="may NOT have been rolled back"), run:
        run.do(scene.db, "sql", BUMP)


def test_a_value_that_json_cannot_hold_is_named(scene):
    with pytest.raises(InvalidRequest, match="cannot be sent as JSON"):
        scene.trusted.propose(scene.db, "sql", {"parameters": [object()]})


def test_a_timeout_is_not_waited_out_again(scene):
    network = Unreliable(loses=9, fault=httpx2.ReadTimeout(""))
    with pytest.raises(NoAnswer, match="ReadTimeout"):
        over(network, scene).propose(scene.db, "sql", BUMP)
    assert len(network.sent) == 1


def test_a_refusal_is_raised_at_once_even_when_it_is_a_503(scene):
    network = Unreliable(loses=0)
    scene.file.path.unlink()
    with pytest.raises(ResourceUnavailable) as refusal:
        over(network, scene).propose(scene.db, "sql", BUMP)
    with pytest.raises(NotFound):
        over(network, scene).action("nothing")
    assert refusal.value.retry_after
    assert len(network.sent) == 2


def test_a_server_that_is_down_was_never_reached():
    with pytest.raises(NoAnswer, match="Is its server running") as silence:
        Client(f"http://127.0.0.1:{free_port()}", "token").propose("db", "sql", BUMP)
    assert silence.value.idempotency_key is None


def test_a_token_whose_answer_was_lost_is_an_error_and_not_none(scene):
    with pytest.raises(NoAnswer, match="token issue lost-token"):
        over(Unreliable(loses=1), scene, "admin").create_principal("lost-token", "agent")


def test_something_that_is_no_ledger_is_named_as_such():
    page = httpx2.MockTransport(lambda _: httpx2.Response(200, text="<html>"))
    with pytest.raises(LedgerError, match="not as a ledger does"):
        Client("http://ledger.invalid", "token", transport=page).me()
