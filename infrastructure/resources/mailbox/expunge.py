"""Removes the originals of copied messages, and no others, on a server that has no MOVE."""

from collections.abc import Callable, Sequence

from .messages import DELETED, Place
from .server import Server

Shield = Callable[[Sequence[Place]], None]
"""Durably notes the messages whose deleted flag is lifted, so that a kill cannot lose it."""


def expunge(server: Server, folder: str, uids: list[int], shield: Shield) -> None:
    validity = server.enter(folder, write=True)
    server.client.add_flags(uids, [DELETED], silent=True)
    if server.can("UIDPLUS"):
        server.client.uid_expunge(uids)
        return
    # A plain EXPUNGE takes all that is flagged, so the others lose the flag meanwhile (RFC 4315).
    shielded: list[Place] = []
    for _ in range(5):
        others = sorted(set(server.search(folder, [b"DELETED"])) - set(uids))
        if not others:
            server.client.expunge()
            break
        shielded += [Place(folder, validity, uid) for uid in others]
        shield(shielded)
        server.client.remove_flags(others, [DELETED], silent=True)
    unshield(server, shielded, shield)


def unshield(server: Server, shielded: Sequence[Place], shield: Shield) -> None:
    if shielded:
        folder, validity, _ = shielded[0]
        if server.enter(folder, write=True) == validity:
            server.client.add_flags([place.uid for place in shielded], [DELETED], silent=True)
        shield([])
