"""A folder behind the resource port."""

import io
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from ....application.ports.resource import (
    Approval,
    InScope,
    Keep,
    Preview,
    ResourceConfig,
    UndoConflict,
)
from ....application.ports.rewrite import Marker, Rewrite, unverified
from ....domain.effect import Effect
from ....domain.errors import InvalidOperation, ResourceUnavailable, StalePreview
from ....domain.facts import Facts
from ....domain.merge import Conflict
from ....domain.operation import Operation
from ..common.attempts import Attempts
from ..common.digests import digest_of
from ..common.stepwise import Planned, Rehearsal, StepwiseResource
from .builder import CHUNK
from .facts import facts_about
from .globs import entries
from .items import COLLECTION, Shift, effect_of, key_of, lost, made, shifts_of, times_of
from .operations import OPERATIONS, Read
from .paths import ROOT, ancestors, is_spare, joined, top_of
from .plan import Plan, Planner
from .queries import read
from .recording.recorder import FolderRecorder
from .refusals import refusal
from .rehearsal import FolderRehearsal
from .switch import Mismatch, Switch, settle
from .tree import NoWay, Tree


class FolderResource(StepwiseResource):
    def __init__(self, root: Path, config: ResourceConfig) -> None:
        self._root, self._config = root, config
        self.attempts = Attempts(config, self._settle)
        self._recorder = FolderRecorder(root, config, self.attempts, self.tree)

    def recorder(self) -> FolderRecorder:
        return self._recorder

    def preview(self, operation: Operation, salt: bytes) -> Preview:
        self.attempts.catch_up()
        with self.tree() as tree:
            plan = Planner(tree, self._config.limits).plan(operation)
        return Preview(effect_of(plan.shifts), _digest(operation, salt, plan), notes=plan.notes)

    def apply(self, operation: Operation, approval: Approval, attempt: str, keep: Keep) -> Marker:
        with (
            self._recorder.snapshot.ledgers_turn() as about_to_change,
            self.attempts.turn(attempt),
            self.attempts.all_or_nothing(attempt),
            self.tree() as tree,
        ):
            try:
                plan = None
                with suppress(InvalidOperation):  # It was valid when it was previewed.
                    plan = Planner(tree, self._config.limits).plan(operation)
                if plan is None or _digest(operation, approval.salt, plan) != approval.digest:
                    raise StalePreview("The files changed after the preview.")
                self._keep_contents(tree, plan.shifts)
                about_to_change(_paths_in(plan.shifts))
                switch = Switch(tree, plan.shifts)
                built = switch.carry_out(
                    self.attempts, attempt, lambda _: io.BytesIO(plan.content), {}
                )
            except (Mismatch, NoWay, FileNotFoundError):
                raise StalePreview("The files changed after the preview.") from None
            done = [(old, new and built.get(new.path, new)) for old, new in plan.shifts]
            return self.attempts.commit(attempt, keep(effect_of(done, switch.times)))

    def outcome(self, attempt: str) -> Marker | None:
        return self.attempts.outcome(attempt)

    @contextmanager
    def rehearsal(self) -> Iterator[Rehearsal]:
        with self.attempts.turn(), self.tree() as tree:
            yield self._rehearsal(tree)

    def prepare(self, rewrite: Rewrite) -> Planned:
        with self.attempts.turn(), self.tree() as tree:
            going, written = self._rehearsal(tree).rewrite(rewrite)
            shifts = shifts_of(written.effect) if written.effect else []
            try:
                self._keep_contents(tree, shifts)
                times = Switch(tree, shifts).times
            except (Mismatch, NoWay, FileNotFoundError):
                reason = "A file changed during the undo."
                raise UndoConflict([Conflict(COLLECTION, None, reason)]) from None
        return going, replace(written, effect=effect_of(shifts, times))

    def undo(self, effect: Effect, attempt: str, receipt: str) -> Marker:
        with (
            self._recorder.snapshot.ledgers_turn() as about_to_change,
            self.attempts.turn(attempt),
            self.attempts.all_or_nothing(attempt),
            self.tree() as tree,
        ):
            shifts = self._rehearsal(tree).shifts_to_undo(effect)
            about_to_change(_paths_in(shifts))
            try:
                built = Switch(tree, shifts).carry_out(
                    self.attempts, attempt, self._config.vault.open, times_of(effect)
                )
            except Mismatch as mismatch:
                reason = f"'{mismatch.path}' changed during the undo, or did not come back exactly."
                raise UndoConflict([Conflict(COLLECTION, mismatch.path, reason)]) from None
            wanted = filter(None, map(made, shifts))
            # The switch lets an owner or a security label pass, where the ledger may not set it.
            exact = all(built[item.path].state == item.state for item in wanted)
            return self.attempts.commit(attempt, receipt if exact else unverified(receipt))

    def query(self, params: Mapping[str, Any], in_scope: InScope) -> dict[str, Any]:
        given = {name: value for name, value in params.items() if value is not None}
        self.attempts.catch_up()
        with self.tree() as tree:
            return read(tree, Operation("query", given).typed(Read), in_scope, self._config.limits)

    def describe(self, in_scope: InScope) -> dict[str, Any]:
        with self.tree() as tree:
            folders = [n for n, kind in entries(tree, ROOT) if kind == "folder" and not is_spare(n)]
        visible = [name for name in folders if in_scope(name) or in_scope(f"{name}/")]
        files = {"name": COLLECTION, "key": ["path"], "folders": visible[:200]}
        return {
            "operations": {name: shape.model_json_schema() for name, shape in OPERATIONS.items()},
            "query": Read.model_json_schema(),
            "collections": [files] if visible or in_scope(ROOT) else [],
        }

    def inspect(self, operation: Operation, effect: Effect | None, now: datetime) -> Facts:
        with self.tree() as tree:
            return facts_about(
                tree, self._config, operation, shifts_of(effect) if effect else [], now
            )

    def narrow(self, operation: Operation, keys: Sequence[str]) -> Operation:
        """An item that is left out keeps the folders around it, and all that is in it."""
        if operation.name != "delete":
            return super().narrow(operation, keys)
        with self.tree() as tree:
            every = set(map(key_of, Planner(tree, self._config.limits).plan(operation).shifts))
        spared = every - set(keys)
        around = {above for path in spared for above in ancestors(path)}
        going = {path for path in every - spared - around if spared.isdisjoint(ancestors(path))}
        if not going:
            raise InvalidOperation("That leaves nothing to delete. Reject the action instead.")
        return Operation("delete", {"paths": sorted({top_of(path, going) for path in going})})

    def diagnose(self, fix: bool = False) -> list[str]:
        faults = [] if hasattr(os, "listxattr") else ["Extended attributes are not kept here."]
        with self.attempts.turn(), self.tree() as tree:
            if not tree.may_change(ROOT):
                faults.append("The ledger's user may not change the folder's top level.")
            pending = [ROOT]
            while pending:
                place = pending.pop()
                try:
                    listed = entries(tree, place)
                except PermissionError:
                    faults.append(f"'{place}' cannot be read, so nothing in it can be changed.")
                    continue
                for name, kind in listed:
                    if is_spare(name):
                        faults.append(
                            f"'{joined(place, name)}' was left by an action that broke off. "
                            "Look at it, then rename or remove it."
                        )
                    elif kind == "folder":
                        pending.append(joined(place, name))
        return faults

    @contextmanager
    def tree(self) -> Iterator[Tree]:
        try:
            with closing(Tree(self._root, self._config.home)) as tree:
                # A volume that is not mounted leaves an empty folder at the same path.
                if self._config.setup.get("inode", str(tree.inode)) != str(tree.inode):
                    raise ResourceUnavailable(
                        f"'{self._config.name}' is not the folder that was added. Mount it or, "
                        "if it was made anew, add it again with replace."
                    )
                yield tree
        except OSError as error:
            raise refusal(error) from None

    def _rehearsal(self, tree: Tree) -> FolderRehearsal:
        return FolderRehearsal(tree, self._config.vault, partial(self._recorder.is_uncovered, tree))

    def _keep_contents(self, tree: Tree, shifts: Sequence[Shift]) -> None:
        files = {item.sha256: item.path for item in filter(None, map(lost, shifts)) if item.sha256}
        for sha256, path in files.items():
            with tree.file(path) as file:
                if self._config.vault.put(iter(partial(file.read, CHUNK), b"")) != sha256:
                    raise Mismatch(path)

    def _settle(self, attempt: str, intent: Any) -> None:
        try:
            with self.tree() as tree:
                settle(tree, intent, committed=self.attempts.marker(attempt) is not None)
        except InvalidOperation as error:
            raise ResourceUnavailable(
                f"An action that broke off cannot be settled yet. {error.detail}", retry_after=30
            ) from None


def _paths_in(shifts: Sequence[Shift]) -> set[str]:
    return {item.path for shift in shifts for item in shift if item}


def _digest(operation: Operation, salt: bytes, plan: Plan) -> str:
    states = ([item and (item.path, item.state) for item in shift] for shift in plan.shifts)
    return digest_of(operation, salt, states)
