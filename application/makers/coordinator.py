"""Takes a coordination from phase to phase. Each reply is saved before anything builds on it."""

from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cached_property

from ...domain.errors import ContentsUnavailable, LedgerError, NoUsableReply, StoreUnavailable
from ...domain.makers.coordination import WORKING, Coordination
from ...domain.makers.dialogue import Advice
from ...domain.makers.team import NO_MODEL, Member
from ...domain.principal import Caller
from ..common.retries import is_transient
from ..ports.clock import Clock
from ..ports.store import Store
from .agent_context import AgentContext
from .answers import Replacement
from .controller import Controller
from .coordination_log import Brief, CoordinationLog, Posed
from .run_leases import RunCommit, RunIsOver, RunLease, owner_of_open_run
from .specialists import consult


@dataclass(frozen=True)
class Coordinator:
    store: Store
    clock: Clock
    context_for: Callable[[Caller], AgentContext]
    coordination: Coordination

    def advance(self, lease: RunLease) -> None:
        try:
            while self.coordination.phase in WORKING:
                try:
                    self._take_next_phase()
                except StoreUnavailable:
                    raise
                except LedgerError as error:
                    if is_transient(error):
                        lease.transient_error = error
                        return
                    commit = self._commit()
                    self.coordination.stall(commit.stamp, commit.note(error.detail))
                    commit.save(self.coordination)
        except RunIsOver as over:
            saved = self.store.load(Coordination, self.coordination.id) or self.coordination
            saved.stop(self.clock.stamp(), over.code)
            self.store.save(saved)

    def _take_next_phase(self) -> None:
        agent = self.context_for(owner_of_open_run(self.store, self.clock, self.coordination.id))
        if (brief := self._log.brief()) is None:
            raise ContentsUnavailable("The objective is no longer in the journal. Start again.")
        controller = Controller(agent, brief, self._log)
        match self.coordination.phase:
            case "questioning":
                self._ask_questions(controller)
            case "answering":
                self._collect_answers(agent, brief)
            case "reviewing":
                self._review(controller)
            case "synthesising":
                solution, commit = controller.solution(), self._commit()
                self.coordination.solve(commit.stamp, commit.note(solution))
                commit.save(self.coordination)
            case "tasking":
                script, commit = controller.tasks(), self._commit()
                self.coordination.hand_over(commit.stamp, len(script.steps))
                plan = script.as_plan(commit, self.coordination.id, agent.caller.name)
                commit.save(self.coordination, plan)

    def _ask_questions(self, controller: Controller) -> None:
        limit = self.coordination.room
        reply, commit = controller.questions(limit), self._commit()
        for at, question in enumerate(reply.questions[:limit]):
            inferred = () if at else tuple(reply.success_criteria)
            posed = Posed(**question.model_dump(exclude={"after"}), success_criteria=inferred)
            self.coordination.ask(commit.stamp, commit.note(posed), sorted(set(question.after)))
        if beyond := reply.questions[limit:]:
            listed = " ".join(it.text[:200] for it in beyond[:10])
            matter = f"Questions not asked, being over the limit ({len(beyond):,}): {listed}"
            self.coordination.leave_open(commit.stamp, commit.note(matter))
        commit.save(self.coordination)

    def _collect_answers(self, agent: AgentContext, brief: Brief) -> None:
        """Models are called on a pool of threads, and only this thread saves."""
        by_address = {it.address: it for it in brief.delegates}
        asking: dict[Future[Advice], tuple[int, Member]] = {}
        at_once = agent.ports.limits.questions_at_once
        agent.ports.model()  # Raise now if there is no key, or each specialist would fail.
        put_off: LedgerError | None = None  # The model is busy. Answers on their way are kept.
        with ThreadPoolExecutor(at_once, thread_name_prefix="specialist") as pool:
            while self.coordination.outstanding:
                if put_off and not asking:
                    raise put_off
                busy = {number for number, _ in asking.values()}
                idle = [number for number in self.coordination.answerable() if number not in busy]
                for number in idle[: 0 if put_off else at_once - len(busy)]:
                    owner_of_open_run(self.store, self.clock, self.coordination.id)
                    member = by_address[self._log.question(number).specialist or ""]
                    earlier = [self._log.question(it) for it in self.coordination.built_on(number)]
                    job = pool.submit(consult, agent, brief, member, self._posed(number), earlier)
                    asking[job] = number, member
                for done in wait(asking, return_when=FIRST_COMPLETED).done:
                    number, member = asking.pop(done)
                    try:
                        advice = done.result()
                    except StoreUnavailable:
                        raise
                    except LedgerError as error:
                        if isinstance(error, NoUsableReply) and is_transient(error):
                            put_off = error
                        else:
                            self._replace_specialist(brief, number, member, error.detail)
                    else:
                        self._record_answer(number, member, advice)

    def _record_answer(self, number: int, member: Member, advice: Advice) -> None:
        commit, lack = self._commit(), advice.vagueness
        asked, posed = self.coordination.questions[number], self._posed(number)
        if (
            lack
            and asked.follows is None
            and self.coordination.room > 0
            and member.model != NO_MODEL
        ):
            text = f"Your answer was too vague: {lack}. Be specific, with evidence. {posed.text}"
            again = Posed(
                text=text, specialist=member.address, older_than_days=posed.older_than_days
            )
            self.coordination.ask(commit.stamp, commit.note(again), asked.after, follows=number)
        elif lack:
            why = "after a follow-up" if asked.follows else "and no follow-up can be asked"
            matter = f"The answer to question {number} is vague {why}: {lack}."
            self.coordination.leave_open(commit.stamp, commit.note(matter))
        self.coordination.take_answer(commit.stamp, number, commit.note(advice), vague=bool(lack))
        commit.save(self.coordination)

    def _replace_specialist(self, brief: Brief, number: int, member: Member, because: str) -> None:
        commit, field = self._commit(), member.specialization.casefold()
        tried = {
            member.address,
            *(it.specialist for it in self._log.question(number).replacements),
        }
        alike = [it.address for it in brief.delegates if it.specialization.casefold() == field]
        if other := next((it for it in alike if it not in tried), None):
            replacement = Replacement(specialist=member.address, by=other, because=because)
            self.coordination.replace_specialist(commit.stamp, number, commit.note(replacement))
        else:
            matter = f"Nobody could answer question {number}. {member.address}: {because}"
            self.coordination.leave_open(commit.stamp, commit.note(matter), unanswered=number)
        commit.save(self.coordination)

    def _review(self, controller: Controller) -> None:
        review, commit = controller.review(), self._commit()
        undecided = (
            f"The answers to questions {', '.join(map(str, it.between))} conflict: {it.about}"
            for it in review.conflicts
            if it.decided_for is None
        )
        for matter in (*undecided, *review.for_a_person):
            self.coordination.leave_open(commit.stamp, commit.note(matter))
        self.coordination.review(commit.stamp, commit.note(review.conflicts), len(review.conflicts))
        commit.save(self.coordination)

    @cached_property
    def _log(self) -> CoordinationLog:
        return CoordinationLog(self.store.journal, self.coordination)

    def _posed(self, number: int) -> Posed:
        if (posed := self._log.posed(number)) is None:
            raise ContentsUnavailable(f"Question {number} is no longer in the journal.")
        return posed

    def _commit(self) -> RunCommit:
        return RunCommit(
            self.store, self.clock, self.coordination.id, self.coordination.started.owner
        )
