import asyncio
import inspect
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from safety_ledger import (
    Frozen,
    Held,
    InvalidOperation,
    InvalidRequest,
    NothingChanged,
    OutcomeUnknown,
    Rejected,
    Toolbox,
)


@pytest.fixture
def calls():
    return []


@pytest.fixture
def tools(scene):
    return Toolbox(scene.agent, scene.tools)


@pytest.fixture
def unattended(scene):
    """A decorator whose calls need no approval."""
    return lambda **how: Toolbox(scene.trusted, scene.tools).guard(compensate=print, **how)


@pytest.fixture(params=["sync", "async"])
def make_pay(request, tools, calls):
    def pay(amount: int, currency: str = "EUR"):
        calls.append((amount, currency))
        return {"paid": amount}

    async def pay_async(amount: int, currency: str = "EUR"):
        return pay(amount, currency)

    def make(**how):
        if request.param == "sync":
            return tools.guard(**how)(pay)
        guarded = tools.guard(name="pay", **how)(pay_async)
        assert inspect.iscoroutinefunction(guarded)
        return lambda *args: asyncio.run(guarded(*args))

    return make


def held(pay, *args):
    with pytest.raises(Held) as raised:
        pay(*args)
    return raised.value.action


def test_a_call_waits_for_approval_and_is_then_made(scene, make_pay, calls, caplog):
    with ThreadPoolExecutor() as threads:
        paying = threads.submit(make_pay(), 5)
        action = scene.held()
        assert (calls, action.params) == ([], {"amount": 5, "currency": "EUR"})
        assert action.preview.reversibility == "irreversible"
        scene.approve()
        assert paying.result() == {"paid": 5}
    assert (calls, scene.agent.action(action.id).result.output) == ([(5, "EUR")], {"paid": 5})
    assert f"{scene.url}/actions/{action.id}" in caplog.text


def test_a_rejected_call_is_never_made(scene, make_pay, calls):
    with ThreadPoolExecutor() as threads:
        paying = threads.submit(make_pay(), 5)
        scene.reject("Too much")
        with pytest.raises(Rejected, match="Too much"):
            paying.result()
    assert calls == []


def test_the_call_is_made_with_what_was_approved(scene, make_pay, calls):
    with ThreadPoolExecutor() as threads:
        paying = threads.submit(make_pay(), 500)
        scene.approve(scene.world.reviewer.edit(scene.held().id, params={"amount": 50}))
        paying.result()
    assert calls == [(50, "EUR")]


@pytest.mark.parametrize("params", [{"amount": "lots"}, {"amount": 1, "tip": 2}, {}])
def test_an_edit_that_the_function_cannot_take_is_cancelled(scene, tools, make_pay, calls, params):
    action = held(make_pay(timeout=0), 5)
    scene.approve(scene.world.reviewer.edit(action.id, params=params))
    with pytest.raises(InvalidOperation, match=r"amount|tip"):
        tools.resume(action)
    assert (calls, scene.statuses()) == ([], ["superseded", "cancelled"])


def test_a_held_call_that_many_resume_is_made_once(scene, tools, make_pay, calls):
    action = scene.approve(held(make_pay(timeout=0), 5))
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(tools.resume, [action] * 4))
    results.append(asyncio.run(tools.resume_async(action.id)))
    assert (calls, results) == ([(5, "EUR")], [{"paid": 5}] * 5)


def test_a_wrong_resume_leaves_the_approval_standing(scene, tools, calls):
    @tools.guard(timeout=0, unrecorded=["bank"])
    def pay(bank, amount: int):
        bank.append(amount)

    action = held(pay, calls, 5)
    with pytest.raises(Held):
        tools.resume(action, timeout=0, unrecorded={"bank": calls})
    scene.approve()
    for wrong in ({}, {"bank": calls, "amount": 6}):
        with pytest.raises(TypeError, match=r"bank|amount"):
            tools.resume(action, unrecorded=wrong)
    tools.resume(action, unrecorded={"bank": calls})
    assert calls == [5]


def test_a_freeze_after_the_approval_stops_the_call(scene, tools, make_pay, calls):
    action = scene.approve(held(make_pay(timeout=0), 5))
    scene.world.admin.freeze("Audit", resource=scene.tools)
    with pytest.raises(Frozen):
        tools.resume(action)
    assert calls == []


def test_a_call_that_is_put_off_is_held_until_then(scene, tools, make_pay, calls):
    action, later = held(make_pay(timeout=0), 5), datetime.now(UTC) + timedelta(hours=9)
    scene.approve(scene.world.reviewer.edit(action.id, params=action.params, not_before=later))
    with pytest.raises(Held, match="to run from"):
        tools.resume(action)
    assert calls == []


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (TimeoutError("no reply \0 \ud800"), "unknown"),
        (KeyboardInterrupt(), "unknown"),
        (NothingChanged("declined"), "failed"),
        (KeyError("no such card"), "failed"),
    ],
)
def test_an_error_is_a_failure_only_if_the_author_says_so(scene, unattended, error, status):
    @unattended(nothing_changed=(KeyError,))
    def pay():
        raise error

    with pytest.raises(type(error)) as raised:
        pay()
    assert (raised.value, scene.statuses()) == (error, [status])


def test_a_cancelled_call_is_unknown_and_is_not_made_again(scene, calls):
    tools = Toolbox(scene.trusted, scene.tools)

    @tools.guard(compensate=print)
    async def pay():
        calls.append(asyncio.current_task().cancel())
        await asyncio.Event().wait()

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(pay())
    with pytest.raises(OutcomeUnknown):
        tools.resume(scene.actions()[0])
    assert len(calls) == 1


@pytest.mark.parametrize("result", [object(), float("nan"), "a\0b", "\ud800", b"\xff", {(1, 2): 3}])
def test_a_result_that_json_cannot_hold_is_still_returned_and_done(scene, unattended, result):
    assert unattended(name="make")(lambda: result)() is result
    assert scene.statuses() == ["executed"]


def test_recording_a_result_does_not_use_it_up(unattended):
    assert list(unattended(name="make")(lambda: iter([1, 2]))()) == [1, 2]


def test_work_that_is_done_is_not_raised_as_an_error_when_the_report_fails(
    scene, unattended, caplog
):
    @unattended()
    def pay():
        scene.world.admin.revoke_tokens(scene.trusted.me().name)
        return "paid"

    assert (pay(), scene.statuses()) == ("paid", ["executing"])
    assert "the ledger was not told" in caplog.text


def test_a_resource_that_the_ledger_acts_on_is_refused(scene):
    @Toolbox(scene.trusted, scene.db).guard
    def delete(table: str, ids: list[int]): ...

    with pytest.raises(InvalidRequest, match="caller://"):
        delete("notes", [3])
    assert scene.actions() == []


def test_what_cannot_be_guarded_is_refused_as_it_is_decorated(tools):
    def lazily():
        yield

    with pytest.raises(TypeError, match="generator"):
        tools.guard(lazily)
    tools.guard(name="pay")(lambda: 1)
    with pytest.raises(ValueError, match="already a tool 'pay'"):
        tools.guard(name="pay")(lambda: 2)
