from hypothesis import given
from hypothesis import strategies as st

from safety_ledger.domain.plain_data import require_plain
from safety_ledger.domain.rules.opinion import Opinion, with_opinion
from safety_ledger.domain.verdict import LEVELS, SEVERITIES, Risk, Verdict
from support.cases import case, changing, verdict_on


def saying(severity, description="Tax records"):
    risk = Risk(category="compliance", severity=severity, description=description, affected_count=1)
    return Opinion(level="approved", risks=[risk], reasoning="Hm.")


def test_a_models_high_risk_counts_as_a_rules_would():
    single, bulk = (verdict_on(case(changing(deleted=n))) for n in (1, 11))
    assert with_opinion(single, saying("medium")).level == "approved"
    assert with_opinion(single, saying("medium")).risk == "medium"
    assert with_opinion(single, saying("high")).level == "requires_review"
    assert with_opinion(bulk, saying("medium")).level == "warning"
    assert with_opinion(bulk, saying("critical")).level == "blocked"


def test_its_words_are_attributed_bounded_and_storable():
    advised = with_opinion(verdict_on(case()), saying("low", "a\0b\x1b" + "c" * 10**5))
    assert advised.risks[0].description.startswith("The model says: a b c")
    assert len(advised.risks[0].description) < 600
    require_plain(advised.model_dump(), "verdict")


def test_a_flood_of_small_risks_does_not_push_out_a_grave_one():
    flood = Opinion(
        level="approved", risks=saying("low").risks * 99 + saying("high").risks, reasoning=""
    )
    advised = with_opinion(verdict_on(case()), flood)
    assert (advised.risk, len(advised.risks)) == ("high", 20)


ANY = {"level": st.sampled_from(LEVELS), "risks": st.lists(st.builds(Risk), max_size=3)}
VERDICTS = st.builds(Verdict, **ANY, overridable=st.booleans(), approvals_needed=st.integers(1, 3))


@given(VERDICTS, st.fixed_dictionaries({**ANY, "reasoning": st.text()}).map(Opinion.model_validate))
def test_nothing_that_it_says_loosens_anything(verdict, opinion):
    advised = with_opinion(verdict, opinion)
    assert LEVELS.index(advised.level) >= max(map(LEVELS.index, (verdict.level, opinion.level)))
    assert SEVERITIES.index(advised.risk) >= SEVERITIES.index(verdict.risk)
    assert advised.risks[: len(verdict.risks)] == verdict.risks
    assert set(advised.grounds) >= set(verdict.grounds)
    changed = {"level", "risks", "reasoning", "grounds"}
    assert advised.model_dump(exclude=changed) == verdict.model_dump(exclude=changed)
