from datetime import timedelta

import pytest

WEEK = [18, 22, 18, 22, 18, 22, 20]
"""The mean is 20 and the standard deviation 2."""


@pytest.fixture
def work(clock, bot):
    def work(volumes):
        for items in volumes:
            assert bot.insert(items).status == "executed"
            clock.tick(timedelta(days=1))

    return work


def test_more_than_three_deviations_above_the_mean_waits_with_the_figures(work, world, bot):
    work(WEEK)
    assert [bot.insert(20).status, bot.insert(6).status] == ["executed"] * 2

    held = bot.insert()

    assert held.held_by == "anomaly"
    for figure in ("to 27 items", "above 26.0", "mean is 20.0", "deviation of 2.0", "7 working"):
        assert figure in held.held_detail
    assert world.approve(held).status == "executed"
    card = bot.card
    assert (card.baseline.limit, card.baseline.usual_hours) == (26, [9])
    assert [day.items for day in card.volume[-9:]] == [0, *WEEK, 27]
    assert card.volume[-1].unattended == 26


def test_there_is_no_anomaly_before_there_is_a_baseline(work, bot):
    work(WEEK[:6])
    assert (bot.insert(90).status, bot.card.baseline) == ("executed", None)


def test_half_a_days_volume_in_an_unusual_hour_waits(work, clock, bot):
    work(WEEK)
    clock.tick(timedelta(hours=-6))
    assert bot.insert(10).status == "executed"
    held = bot.insert()
    assert held.held_by == "anomaly"
    assert "hour from 03:00 UTC" in held.held_detail
    assert "11 items, above 10.0" in held.held_detail
    clock.tick(timedelta(hours=6))
    assert bot.insert(15).status == "executed"


def test_what_a_person_approved_today_is_no_anomaly(work, world, bot):
    work(WEEK)
    assert world.approve(bot.insert(90)).status == "executed"
    assert bot.insert(26).status == "executed"


def test_days_off_do_not_count_and_old_days_drop_out(work, clock, bot):
    work(WEEK[:3])
    clock.tick(timedelta(days=9))
    work(WEEK[3:])
    assert bot.card.baseline.mean == 20
    clock.tick(timedelta(days=15))
    assert bot.card.baseline is None
