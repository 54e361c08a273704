import re
from pathlib import Path

import pytest

from safety_ledger.domain.errors import InvalidSettings
from safety_ledger.infrastructure.settings.file import read_settings


def oversight(home, text):
    (home / "safety-ledger.toml").write_text(text)
    return read_settings(home).oversight


def test_the_defaults(tmp_path):
    it = oversight(tmp_path, "")
    assert list(it.budgets.model_dump().values()) == [100, 500, 2000, 2000, None, None, None]
    autonomy, triggers = it.autonomy, it.triggers
    assert (autonomy.monitored_days, autonomy.monitored_actions) == (30, 100)
    assert (autonomy.autonomous_days, autonomy.autonomous_actions) == (90, 500)
    assert (autonomy.min_executed, autonomy.error_rate) == (20, 0.01)
    assert (triggers.response_time.times, triggers.response_time.response) == (3, "pause")


def test_the_manual_lists_every_default_and_its_example_works(tmp_path):
    manual = (Path(__file__).parents[3] / "docs/reference/oversight.md").read_text()
    defaults, example = re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)
    listed = oversight(tmp_path, defaults).model_dump(exclude_unset=True)
    assert listed == oversight(tmp_path, "").model_dump(exclude={"agents"})
    assert oversight(tmp_path, example).of("importer").budgets.updated_per_day == 50_000


def test_an_agent_inherits_all_that_it_does_not_set(tmp_path):
    it = oversight(
        tmp_path,
        "[oversight.triggers.failures]\nabove = 0.5\nmin_sample = 7\n"
        '[oversight.agents."night.job".triggers.failures]\nabove = 0.2\nresponse = "notify"',
    )
    own, others = it.of("night.job").triggers.failures, it.of("other").triggers.failures
    assert (own.above, own.min_sample, own.response) == (0.2, 7, "notify")
    assert (others.above, others.min_sample, others.response) == (0.5, 7, "roll_back")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[oversight.budgets]\ndeleted_per_minute = -1", 'whole number from 0, or "off"'),
        ("[oversight.budgets]\ndeleted_per_minute = false", 'whole number from 0, or "off"'),
        ("[oversight.budgets]\ndeleted_per_week = 1", "deleted_per_week: no such setting"),
        ("[oversight.triggers.failures]\nabove = 5", "failures.above"),
        ("[oversight.triggers.failures]\nabove = nan", "failures.above"),
        ('[oversight.triggers.failures]\nresponse = "undo"', "'roll_back'"),
        ("[oversight.agents.bot.breaker]\nfaults = 1", "agents.bot.breaker: no such setting"),
        ("[oversight]\nagents = 3", "oversight.agents"),
        ("[oversight.agents]\nbot = 3", "agents.bot"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, text, words):
    with pytest.raises(InvalidSettings, match=words):
        oversight(tmp_path, text)
