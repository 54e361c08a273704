"""What a campaign did and found, as text."""

from dataclasses import dataclass

from .inquest import CHECKS, checks_of
from .plan import Plan

FINDINGS_SHOWN = 8


@dataclass(frozen=True)
class Report:
    plan: Plan
    kills: dict[str, int]
    outages: dict[str, int]
    work: dict[str, int]
    findings: dict[str, list[str]]
    seconds: float

    @property
    def shortfalls(self):
        """What was planned, and never happened."""
        missed = [name for name, count in (self.kills | self.outages).items() if not count]
        too_few = sum(self.kills.values()) < self.plan.kills
        return missed + ([f"{self.plan.kills:,} kills"] if too_few else [])

    @property
    def passed(self):
        return not (self.findings or self.shortfalls)

    def __str__(self):
        lines = [f"Seed {self.plan.seed}, on the {self.plan.store} store, in {self.seconds:.0f} s"]
        for title, counts in (
            (f"Kills: {sum(self.kills.values()):,}", dict(sorted(self.kills.items()))),
            (f"Other faults: {sum(self.outages.values()):,}", self.outages),
            ("Work", self.work),
        ):
            lines += ["", title, *(f"{count:>9,}  {name}" for name, count in counts.items())]
        lines.append("")
        for check, found in self.findings.items():
            lines.append(f"FAILED, in {len(found):,} places: {CHECKS[check]}")
            lines += (f"    {finding}" for finding in found[:FINDINGS_SHOWN])
        lines += (f"FAILED, since it never came to: {it}" for it in self.shortfalls)
        if self.passed:
            lines += (f"Held: {CHECKS[check]}" for check in checks_of(self.plan))
        return "\n".join(lines)
