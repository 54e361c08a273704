"""The promises, held against what the campaign left. Each check yields what it finds wrong."""

import json
from base64 import b64encode
from collections import Counter
from hashlib import sha256

from support.rfc6962 import tree_hash

from .history import replay
from .stored import Lost
from .task import difference
from .witness import promises_kept_by


def acknowledged(witness, events):
    kept = {promise for event in events for promise in promises_kept_by(event)}
    for promise in witness.promises - kept:
        yield f"An answer gave {promise}, and the log has no event for that."


def standing(lives, tasks, resources, journal):
    """For each executed action, how much of its task the log says is in effect."""
    found = {}
    for life in (life for life in lives if life.status == "executed"):
        found[life.id] = Counter(tasks[life.id].change)
        if life.left:
            topic, ref = life.left
            if topic != "action.redone":  # What a redo left is a part of an undo.
                found[life.id].clear()
            found[life.id].update(_change_in(journal.changes(ref), resources[life.resource]))
    return found


def partial_undo(lives, tasks, standing, first, now):
    """Each item of an action that is partly undone stands whole, or is back as it was."""
    for life in (life for life in lives if life.left and life.id in standing):
        whole, part = tasks[life.id].change, standing[life.id]
        if any(times not in (0, whole[fact]) for fact, times in part.items()):
            yield f"Action {life.id} did {whole}, and {part} is no part of that."
        for fact in (fact for fact in whole if fact[0] != "accounts"):  # Others share those.
            if (has := now[life.resource][fact]) != first[life.resource][fact] + part[fact]:
                yield f"Action {life.id} left {part}, and {life.resource} has {has} of {fact}."


def once(lives, tasks, standing, first, now):
    """`tasks` has each action's task. `first` and `now` have each resource's state."""
    for name, times in Counter(task.name for task in tasks.values()).items():
        if times > 1:
            yield f"The one proposal {name} made {times} actions."
    expected = {name: Counter(state) for name, state in first.items()}
    for life in lives:
        yield from (f"Action {life.id} has {it}." for it in life.unlawful)
        expected[life.resource].update(standing.get(life.id, {}))
    for name, state in now.items():
        for fact in difference(state, expected[name]):
            yield f"{name} has {state[fact]} of {fact}, and the log makes {expected[name][fact]}."


def undo_data(lives, tasks, resources, journal):
    """The images that were kept must differ by exactly what the task does."""
    for name in journal.unlisted:
        yield f"The archive's {name} belongs to no run, so no purge would remove it."
    for life in (life for life in lives if life.effect):
        task = tasks[life.id]
        try:
            for _, old, new in (changes := list(journal.changes(life.effect))):
                if old and "sha256" in old and old["sha256"] != (new or {}).get("sha256"):
                    journal.require_file(old["sha256"])
        except Lost as lost:
            yield f"Action {life.id} executed, and {lost}."
            continue
        if task.loses is not None:
            kept = {str(value) for _, old, _ in changes if old for value in old.values()}
            for value in {*task.loses} - kept:
                yield f"Action {life.id} destroyed '{value}', and its undo data lacks that."
        elif (kept := _change_in(changes, resources[life.resource])) != task.change:
            yield f"Action {life.id} did {task.change}, and its undo data says {kept}."


def _change_in(changes, resource):
    before, after = Counter(), Counter()
    for collection, old, new in changes:
        before.update(resource.facts(collection, old) if old else {})
        after.update(resource.facts(collection, new) if new else {})
    return difference(after, before)


def reports(events):
    for run, life in _when_reported("rolled_back", events):
        if life.status in ("executed", "unknown"):
            yield f"{run} was reported rolled back, and action {life.id} is {life.status}."


def redo(events):
    for run, life in _when_reported("redone", events):
        if life.status == "compensated" or life.left:
            yield f"{run} was reported redone, and action {life.id} is still undone."


def _when_reported(status, events):
    """The actions of each run that ended so, as they stood at that moment."""
    lives = {}
    for event in replay(events, lives):
        is_an_end = event.topic in ("run.rollback_finished", "run.redo_finished")
        if is_an_end and event.data["status"] == status:
            yield from ((it.run_id, it) for it in lives.values() if it.run_id == event.run_id)


def gateway(witness, lives, tasks, keys):
    """`keys` has the key that each entry is stored under."""
    executed = {tasks[life.id].name for life in lives if life.effect}
    for name, has_committed in witness.commits.items():
        if has_committed != (name in executed):
            told = "it" if has_committed else "nothing"
            yield f"The client of {name} was told that {told} was committed, unlike the log."
    for entry, key in witness.keys.items():
        if keys.get(entry, key) != key:
            yield f"The client was given the key {key} for {entry}, and {keys[entry]} is stored."


def recorded(witness, lives, tasks):
    by_task = {tasks[life.id].name: life for life in lives if life.effect}
    for name, (run, has_ended_well) in witness.calls.items():
        if (life := by_task.get(name)) is None or life.run_id != run:
            yield f"The call {name} changed the folder, and {run} has no action for it."
        elif life.doubt and has_ended_well:
            yield f"The call {name} ended well, and its action is in doubt: {life.doubt}"


def same_tables(before, after, when):
    for table in (before.keys() | after.keys()) - {"awakenings", "meta", "write_lock"}:
        if before.get(table) != after.get(table):
            yield f"The store's table {table} is not what it should be {when}."


def first_state(lives, first, now):
    yield from (f"Action {it.id} could not be undone." for it in lives if it.status == "executed")
    yield from same_dumps(first, now)


def same_dumps(first, now):
    for name, dump in now.items():
        for item in {*dump, *first[name]}:
            if dump.get(item) != first[name].get(item):
                yield f"In {name}, {item} was {first[name].get(item)} and is {dump.get(item)}."


def log(events, checkpoints):
    """`checkpoints` has the sizes and roots that the servers gave out along the way."""
    versions, leaves = Counter(), []
    for position, event in enumerate(events, 1):
        versions[event.stream] += 1
        head = json.dumps(event[:6], separators=(",", ":"), ensure_ascii=False).encode()
        leaves.append(sha256(b"\0" + head + b"\n" + event.state).digest())
        if (event.position, event.version) != (position, versions[event.stream]):
            yield f"Event {event.position} leaves a gap in the log, or in {event.stream}."
        if event.hash != leaves[-1]:
            yield f"Event {event.position} does not match its hash."
    for size, root in checkpoints:
        if b64encode(tree_hash(leaves[:size])).decode() != root:
            yield f"The checkpoint at {size} is not of this log."


def statuses(lives, listed):
    """`listed` has the status that one server gives for each action."""
    for life in lives:
        if listed.get(life.id) != life.status:
            yield f"Action {life.id} is {life.status}, and a server says {listed.get(life.id)}."


def views(live, rebuilt):
    for table in live.keys() - _NOT_VIEWS:
        counts = _COUNTS_FROM.get(table)
        for row in difference(live[table], rebuilt[table]):
            if counts is None or any(row[counts:]):
                side = "only after" if row in rebuilt[table] else "only before"
                yield f"{table} has {row!r:.200} {side} a rebuild."


_NOT_VIEWS = {"awakenings", "checkpoints", "meta", "requests", "tree_nodes"}
"""These move with no event. The tree is made on demand, and the checkpoints' roots test it."""
_COUNTS_FROM = {"bitmaps": 3, "tallies": 4}
"""A count that has gone back to zero leaves its row behind, and a rebuild makes none."""
