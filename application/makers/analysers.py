"""The three analysers. `analyse` runs them in parallel and merges their findings."""

from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime, timedelta

from ...domain.makers.findings import Analyser, Item, SweepFinding, settle
from .agent_context import AgentContext
from .answers import SweepReport
from .ports import Survey
from .requests import SweepOptions

Found = Iterator[tuple[Item, SweepFinding]]


def stale(survey: Survey, now: datetime, period: timedelta) -> Found:
    for item, touched, source, confidence in survey.last_touched():
        if now - touched > period:
            days = (now - touched).days
            reason = f"Untouched for {days:,} days: {source} is {touched.date().isoformat()}."
            yield item, SweepFinding("stale", reason, confidence)


def duplicate(survey: Survey, now: datetime, period: timedelta) -> Found:
    for items, confidence in survey.copies():
        # A copy that something needs, or that the sweep does not cover, stays in any case.
        kept = min(items, key=lambda it: it not in survey.needs() and survey.includes(it))
        finding = SweepFinding(
            "duplicate", f"The same content as {kept.key}, which is kept.", confidence, kept.key
        )
        yield from ((item, finding) for item in items if item != kept)


def structural(survey: Survey, now: datetime, period: timedelta) -> Found:
    for item, reason, confidence in survey.defects():
        yield item, SweepFinding("structural", reason, confidence)


_ANALYSERS: dict[Analyser, Callable[[Survey, datetime, timedelta], Found]] = {
    "stale": stale,
    "duplicate": duplicate,
    "structural": structural,
}


@dataclass(frozen=True)
class Analysis:
    report: SweepReport
    order: dict[str, list[str]]
    survey: Survey


def analyse(
    agent: AgentContext, resource: str, options: SweepOptions, kept: Collection[Item] = ()
) -> Analysis:
    survey, now = agent.survey(resource, options.only), agent.clock.now()
    period = timedelta(days=options.older_than_days or agent.ports.limits.stale_days)

    def run(name: Analyser) -> list[tuple[Item, SweepFinding]]:
        return [it for it in _ANALYSERS[name](survey, now, period) if survey.includes(it[0])]

    names = list(dict.fromkeys(options.analysers))
    with ThreadPoolExecutor(len(names), thread_name_prefix="analyser") as pool:
        found = dict(zip(names, pool.map(run, names), strict=True))
    everything = (it for each in found.values() for it in each)
    settled = settle(everything, survey.needs(), options.min_confidence, kept)
    report = SweepReport(
        resource=resource,
        scanned=survey.count(),
        found={name: len({item for item, _ in each}) for name, each in found.items()},
        candidates=settled.going,
        spared=settled.spared,
        notes=sorted(set(survey.notes)),
    )
    return Analysis(report, settled.order, survey)
