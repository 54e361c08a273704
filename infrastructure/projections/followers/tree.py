"""The Merkle tree over the log. Its upper nodes are worked out when first needed, and kept."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from ....domain.audit import merkle
from ....domain.errors import InvalidState
from ...database.base import Database, Parameters

T = TypeVar("T")


LOWEST_KEPT = 8
"""A subtree of up to 256 events is hashed from its leaves."""


class Tree:
    def __init__(self, db: Database) -> None:
        self._db = db

    def root(self, size: int) -> bytes:
        return self._compute(lambda subtrees: merkle.root(subtrees, size))

    def inclusion_proof(self, position: int, size: int) -> list[bytes]:
        return self._compute(lambda subtrees: merkle.inclusion_proof(subtrees, position - 1, size))

    def consistency_proof(self, earlier: int, size: int) -> list[bytes]:
        return self._compute(lambda subtrees: merkle.consistency_proof(subtrees, earlier, size))

    def _compute(self, compute: Callable[[merkle.Subtrees], T]) -> T:
        new: list[Parameters] = []
        answer = compute(partial(self._subtree, new))
        if new:
            keep = "INSERT INTO tree_nodes VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
            self._db.execute_many(keep, new)
        return answer

    def _subtree(self, new: list[Parameters], height: int, number: int) -> bytes:
        if height < LOWEST_KEPT:
            return self._from_leaves(height, number)
        kept = "SELECT hash FROM tree_nodes WHERE height = ? AND number = ?"
        if rows := self._db.execute(kept, (height, number)):
            return bytes(rows[0][0])
        if height == LOWEST_KEPT:
            hash = self._from_leaves(height, number)
        else:
            halves = (self._subtree(new, height - 1, 2 * number + side) for side in (0, 1))
            hash = merkle.node_hash(*halves)
        new.append((height, number, hash))
        return hash

    def _from_leaves(self, height: int, number: int) -> bytes:
        after, last = number << height, (number + 1) << height
        tree = merkle.Frontier()
        leaves = "SELECT hash FROM events WHERE position > ? AND position <= ? ORDER BY position"
        for hash in self._db.scalars(leaves, after, last):
            if isinstance(hash, bytes):
                tree.append(hash)
        if tree.size != last - after:
            raise InvalidState(
                f"The log is damaged between events {after + 1} and {last}. "
                "Run `safety-ledger audit verify`."
            )
        return tree.root()
