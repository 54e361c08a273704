"""Tells which new message in a folder is the copy of which, where the server has not said."""

from collections import Counter
from collections.abc import Collection, Sequence

from .messages import Message
from .server import Server


def pair_up(
    server: Server, gone: Sequence[Message], staying: Sequence[Message], arrivals: Sequence[Message]
) -> list[tuple[Message, Message]]:
    """Each original whose copy can be told, with that copy. `arrivals` are in the order of UIDs.

    The originals have either `gone` from their folders, or are `staying` there so far.
    """
    pairs, unclaimed, unpaired = [], list(arrivals), [*gone, *staying]
    # Servers keep the order of UIDs, which tells identical messages apart.
    for original in sorted(unpaired, key=lambda it: (it in staying, it.place)):
        candidates = [it for it in unclaimed if server.resembles(original, it)]
        rivals = [it for it in unpaired if server.resembles(original, it)]
        if original in staying:
            copy = _by_content(server, original, candidates, rivals)
        else:
            copy = _by_order(original, candidates, rivals, gone)
        if copy:
            pairs.append((original, copy))
            unclaimed.remove(copy)
            unpaired.remove(original)
    return pairs


def _by_content(
    server: Server, original: Message, candidates: Sequence[Message], rivals: Sequence[Message]
) -> Message | None:
    """The original will be expunged, so a mere likeness is not enough."""
    exact = _exact(original, candidates)
    if not candidates or (exact and all(it.fingerprint == exact.fingerprint for it in rivals)):
        return exact
    body = server.body_hash(original)
    return next((it for it in candidates if body and server.body_hash(it) == body), None)


def _by_order(
    original: Message,
    candidates: Sequence[Message],
    rivals: Sequence[Message],
    gone: Collection[Message],
) -> Message | None:
    """If sizes have changed, the order is trusted only where the numbers of messages agree."""
    moved = Counter(it.fingerprint for it in rivals if it in gone)
    unchanged = moved <= Counter(it.fingerprint for it in candidates)
    if not unchanged and moved.total() <= len(candidates) <= len(rivals):
        return candidates[0]
    return _exact(original, candidates)


def _exact(original: Message, candidates: Sequence[Message]) -> Message | None:
    return next((it for it in candidates if it.fingerprint == original.fingerprint), None)
