"""The promises, held against what the campaign left. Each check yields what it finds wrong."""

import json
from base64 import b64encode
from collections import Counter
from hashlib import sha256

from support.rfc6962 import tree_hash

from .stored import Lost
from .task import difference
from .witness import promises_kept_by


def acknowledged(witness, events):
    kept = {promise for event in events for promise in promises_kept_by(event)}
    for promise in witness.promises - kept:
        yield f"An answer gave {promise}, and the log has no event for that."


def once(lives, tasks, first, now):
    """`tasks` has each action's task. `first` and `now` have each resource's state."""
    for name, times in Counter(task.name for task in tasks.values()).items():
        if times > 1:
            yield f"The one proposal {name} made {times} actions."
    expected = {name: Counter(state) for name, state in first.items()}
    for life in lives:
        yield from (f"Action {life.id} has {it}." for it in life.unlawful)
        if life.status == "executed":
            expected[life.resource].update(tasks[life.id].change)
    for name, state in now.items():
        for fact in difference(state, expected[name]):
            yield f"{name} has {state[fact]} of {fact}, and the log makes {expected[name][fact]}."


def undo_data(lives, tasks, resources, journal):
    """The images that were kept must differ by exactly what the task does."""
    for name in journal.unlisted:
        yield f"The archive's {name} belongs to no run, so no purge would remove it."
    for life in (life for life in lives if life.effect):
        resource, before, after = resources[life.resource], Counter(), Counter()
        try:
            for collection, old, new in journal.changes(life.effect):
                before.update(resource.facts(collection, old) if old else {})
                after.update(resource.facts(collection, new) if new else {})
                if old and "sha256" in old and old["sha256"] != (new or {}).get("sha256"):
                    journal.require_file(old["sha256"])
        except Lost as lost:
            yield f"Action {life.id} executed, and {lost}."
            continue
        if (kept := difference(after, before)) != tasks[life.id].change:
            yield f"Action {life.id} did {tasks[life.id].change}, and its undo data says {kept}."


def reports(witness, lives):
    for life in lives:
        if life.run_id in witness.rolled_back and life.status in ("executed", "unknown"):
            yield f"{life.run_id} was reported rolled back, and action {life.id} is {life.status}."


def first_state(lives, first, now):
    yield from (f"Action {it.id} could not be undone." for it in lives if it.status == "executed")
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
