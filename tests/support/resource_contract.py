"""What every kind of resource must do. Subclass `ResourceContract` with a `subject` fixture."""

from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from safety_ledger.application.ports.resource import Approval, ResourceConfig, UndoConflict
from safety_ledger.application.ports.rewrite import UNDONE, Rewrite, Written
from safety_ledger.application.settings import Limits
from safety_ledger.domain.effect import affected_count
from safety_ledger.domain.errors import (
    Forbidden,
    InvalidOperation,
    InvalidState,
    StalePreview,
    StoreUnavailable,
)
from safety_ledger.domain.facts import Hints
from safety_ledger.domain.operation import Operation
from safety_ledger.infrastructure.journal.vault import FileVault

SALT = b"0123456789abcdef"


def undo(resource, effect, attempt):
    def work(writer):
        writer.write(Rewrite([Written(effect)]))
        return writer.commit(UNDONE)

    return resource.rewrite([count.inverse() for count in effect.counts], work, attempt)


def dry_run(resource, effects):
    rewrites = [Rewrite([Written(effect)]) for effect in effects]
    resource.rewrite((), lambda writer: [writer.write(it) for it in rewrites], None)


def config_for(url, home, *, limits=None, hints=None):
    home.mkdir(exist_ok=True)
    return ResourceConfig(
        "it", url, home, None, limits or Limits(), hints or Hints(), FileVault(home / "vault")
    )


class Subject(ABC):
    """An open resource, and ways to see and change it that share no code with the product."""

    resource = None
    first: Operation
    first_count: int
    """How many items `first` changes."""
    second: Operation
    """Changes something that `first` left, so that `first` cannot be undone before it."""
    read: dict
    """A query that returns rows."""

    @abstractmethod
    def state(self):
        """Everything that the operations could change."""

    @abstractmethod
    def change_what_first_would_do(self): ...

    @abstractmethod
    def change_what_first_did(self): ...

    @abstractmethod
    def change_something_else(self): ...

    @abstractmethod
    def something_else_is_changed(self): ...

    def approval(self, operation):
        preview = self.resource.preview(operation, SALT)
        return Approval(preview.digest, SALT, preview.pins)

    def apply(self, operation, attempt, approval=None):
        """Returns the marker and the effect that was kept."""
        kept = []

        def keep(effect):
            kept.append(effect)
            return f"receipt of {attempt}"

        marker = self.resource.apply(operation, approval or self.approval(operation), attempt, keep)
        return marker, kept[-1]


class ResourceContract:
    def test_a_preview_lists_each_item_and_changes_nothing(self, subject):
        before = subject.state()
        effect = subject.resource.preview(subject.first, SALT).effect
        assert affected_count(effect.counts) == subject.first_count
        assert sum(len(batch.changes) for batch in effect.batches()) == subject.first_count
        assert subject.state() == before

    def test_the_digest_depends_on_the_operation_and_the_salt_alone(self, subject):
        def digest(operation, salt):
            return subject.resource.preview(operation, salt).digest

        assert digest(subject.first, SALT) == digest(subject.first, SALT)
        assert digest(subject.first, SALT) != digest(subject.first, SALT[::-1])

    def test_apply_does_what_was_previewed(self, subject):
        before = subject.state()
        preview = subject.resource.preview(subject.first, SALT)
        marker, effect = subject.apply(subject.first, "one")
        assert effect.counts == preview.effect.counts
        assert marker.receipt == "receipt of one"
        assert subject.state() != before

    def test_a_changed_effect_is_stale(self, subject):
        approval = subject.approval(subject.first)
        subject.change_what_first_would_do()
        before = subject.state()
        with pytest.raises(StalePreview):
            subject.apply(subject.first, "one", approval)
        assert subject.state() == before
        assert subject.resource.outcome("one") is None

    def test_an_unrelated_change_is_not_stale(self, subject):
        approval = subject.approval(subject.first)
        subject.change_something_else()
        _, effect = subject.apply(subject.first, "one", approval)
        assert affected_count(effect.counts) == subject.first_count

    def test_nothing_commits_when_the_undo_data_cannot_be_kept(self, subject):
        def disk_full(effect):
            raise StoreUnavailable("The disk is full.")

        before = subject.state()
        with pytest.raises(StoreUnavailable):
            subject.resource.apply(subject.first, subject.approval(subject.first), "one", disk_full)
        assert subject.state() == before
        assert subject.resource.outcome("one") is None

    def test_outcome_gives_the_marker_of_an_attempt_that_committed(self, subject):
        marker, _ = subject.apply(subject.first, "one")
        assert subject.resource.outcome("one") == marker
        assert subject.resource.outcome("one") == marker

    def test_an_attempt_that_was_settled_can_never_commit(self, subject):
        before = subject.state()
        assert subject.resource.outcome("late") is None
        with pytest.raises(InvalidState):
            subject.apply(subject.first, "late")
        assert subject.state() == before

    def test_of_racing_attempts_on_one_preview_only_one_commits(self, subject):
        approval = subject.approval(subject.first)

        def attempt(name):
            try:
                return subject.apply(subject.first, name, approval)
            except (StalePreview, InvalidOperation):
                return None

        with ThreadPoolExecutor(4) as pool:
            assert sum(map(bool, pool.map(attempt, "abcd"))) == 1

    def test_markers_rise_in_the_order_of_commits(self, subject):
        one, _ = subject.apply(subject.first, "z")
        two, _ = subject.apply(subject.second, "a")
        assert one.sequence < two.sequence

    def test_undoing_in_reverse_restores_the_first_state(self, subject):
        before = subject.state()
        _, first = subject.apply(subject.first, "one")
        _, second = subject.apply(subject.second, "two")
        undo(subject.resource, second, "undo two")
        marker = undo(subject.resource, first, "undo one")
        assert subject.state() == before
        assert subject.resource.outcome("undo one") == marker

    def test_undo_keeps_unrelated_later_work(self, subject):
        _, effect = subject.apply(subject.first, "one")
        subject.change_something_else()
        undo(subject.resource, effect, "undo")
        assert subject.something_else_is_changed()

    def test_undo_refuses_to_destroy_later_work(self, subject):
        _, effect = subject.apply(subject.first, "one")
        subject.change_what_first_did()
        before = subject.state()
        with pytest.raises(UndoConflict) as refusal:
            undo(subject.resource, effect, "undo")
        conflict = refusal.value.conflicts[0]
        assert conflict.collection
        assert conflict.key
        assert subject.state() == before
        assert subject.resource.outcome("undo") is None

    def test_an_undo_that_was_settled_can_never_commit(self, subject):
        _, effect = subject.apply(subject.first, "one")
        before = subject.state()
        assert subject.resource.outcome("late") is None
        with pytest.raises(InvalidState):
            undo(subject.resource, effect, "late")
        assert subject.state() == before

    def test_a_rehearsal_builds_on_its_earlier_undos_and_changes_nothing(self, subject):
        _, first = subject.apply(subject.first, "one")
        _, second = subject.apply(subject.second, "two")
        before = subject.state()

        def work(writer):
            with pytest.raises(UndoConflict):
                writer.write(Rewrite([Written(first)]))
            writer.write(Rewrite([Written(second)]))
            writer.write(Rewrite([Written(first)]))

        subject.resource.rewrite((), work, None)
        assert subject.state() == before

    def test_an_unknown_operation_or_parameter_is_refused_by_name(self, subject):
        with pytest.raises(InvalidOperation, match="frobnicate"):
            subject.resource.preview(Operation("frobnicate", {}), SALT)
        misspelt = Operation(subject.first.name, subject.first.params | {"frobnicate": 1})
        with pytest.raises(InvalidOperation, match="frobnicate"):
            subject.resource.preview(misspelt, SALT)

    def test_a_query_reads_within_its_scope_and_changes_nothing(self, subject):
        before = subject.state()
        result = subject.resource.query(subject.read, lambda place: True)
        assert len(result["rows"][0]) == len(result["columns"])
        with pytest.raises(Forbidden):
            subject.resource.query(subject.read, lambda place: False)
        assert subject.state() == before

    def test_it_describes_its_operations(self, subject):
        assert subject.first.name in subject.resource.describe(lambda place: True)["operations"]
        assert subject.resource.describe(lambda place: False)["collections"] == []

    def test_its_facts_are_about_items_that_change(self, subject):
        effect = subject.resource.preview(subject.first, SALT).effect
        facts = subject.resource.inspect(subject.first, effect, datetime.now(UTC))
        changed = {key for batch in effect.batches() for key, _, _ in batch.changes}
        assert facts.noun
        assert set(facts.targets) <= changed
