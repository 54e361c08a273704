import pytest

from safety_ledger import Toolbox, keep_for_undo


@pytest.fixture
def prices():
    return {"tea": 3}


def shop(scene, prices, undo):
    """As each process would define it."""
    tools = Toolbox(scene.trusted, scene.tools)

    @tools.guard(compensate=undo)
    def set_price(item: str, price: int):
        keep_for_undo(prices[item])
        prices[item] = price
        return f"now {price}"

    return tools, set_price


def changed_twice(scene, set_price):
    with scene.trusted.run("Reprice") as run:
        set_price("tea", 4)
        set_price("tea", 5)
    return run.id


@pytest.mark.parametrize("is_async", [False, True])
def test_two_workers_make_each_compensation_once_and_last_first(scene, prices, is_async):
    undone = []

    def undo(call):
        undone.append((call.arguments["price"], call.result))
        prices[call.arguments["item"]] = call.undo_data

    async def undo_async(call):
        undo(call)

    run_id = changed_twice(scene, shop(scene, prices, undo)[1])
    assert {it.preview.reversibility for it in scene.actions()} == {"compensable"}
    first, second = (shop(scene, prices, undo_async if is_async else undo)[0] for _ in range(2))
    with first.worker(), second.worker():
        report = scene.world.roll_back(run_id)
    assert (report.status, prices) == ("rolled_back", {"tea": 3})
    assert undone == [(5, "now 5"), (4, "now 4")]


def test_a_compensation_that_raises_is_unknown_and_is_not_tried_again(scene, prices):
    tries = []

    def undo(call):
        tries.append(call.action_id)
        raise TimeoutError

    tools, set_price = shop(scene, prices, undo)
    run_id = changed_twice(scene, set_price)
    with tools.worker():
        reports = [scene.world.roll_back(run_id).status for _ in range(2)]
    assert "rolled_back" not in reports
    assert (len(tries), scene.statuses()) == (1, ["executed", "unknown"])


def test_keep_for_undo_outside_a_guarded_function_is_an_error():
    with pytest.raises(RuntimeError, match="only inside"):
        keep_for_undo(1)


def test_undo_data_is_what_it_was_when_it_was_kept(scene, prices):
    tools = Toolbox(scene.trusted, scene.tools)

    @tools.guard(compensate=lambda call: prices.update(call.undo_data))
    def double():
        keep_for_undo(prices)
        prices["tea"] *= 2

    double()
    with tools.worker():
        scene.world.roll_back(scene.actions()[0].run_id)
    assert prices == {"tea": 3}


@pytest.mark.parametrize("data", [b"bytes", {1: "one"}, [object()], float("nan"), {"a": "\0"}])
def test_undo_data_that_would_come_back_changed_is_refused(scene, prices, data):
    prices["tea"] = data
    with pytest.raises(TypeError, match="keep_for_undo"):
        shop(scene, prices, print)[1]("tea", 4)
    assert prices["tea"] is data


def test_a_compensation_is_not_made_without_undo_data_that_the_ledger_could_not_keep(scene, prices):
    prices["tea"] = "x" * (scene.world.ledger.limits.body_bytes + 1)
    tools, set_price = shop(scene, prices, lambda call: prices.update(tea=call.undo_data))
    set_price("tea", 4)
    with tools.worker():
        report = scene.world.roll_back(scene.actions()[0].run_id)
    assert (report.status, prices, scene.statuses()) == ("partial", {"tea": 4}, ["executed"])
    assert "could not keep its undo data" in report.conflicts[0].reason


def test_a_compensation_that_would_never_start_is_refused(scene, prices):
    def undo(call):
        yield

    with pytest.raises(TypeError, match="generator"):
        shop(scene, prices, undo)


@pytest.mark.parametrize(("needs", "status"), [(None, "rolled_back"), ("undo_data", "partial")])
def test_a_call_that_a_person_settled_has_no_undo_data_to_give(scene, needs, status):
    tools, restored = Toolbox(scene.trusted, scene.tools), []

    @tools.guard(compensate=lambda call: restored.append(getattr(call, needs or "tool")))
    def ring():
        keep_for_undo("silence")
        raise TimeoutError

    with pytest.raises(TimeoutError):
        ring()
    [action] = scene.actions()
    scene.world.reviewer.settle(action.id, took_effect=True, message="It rang")
    with tools.worker():
        assert scene.world.roll_back(action.run_id).status == status
    assert restored == ([] if needs else ["ring"])
