"""Tells a filter that chooses rows from a trivial one, such as `1 = 1`."""

import re
from collections.abc import Sequence

from .dialect import Token

_CONSTANT_WORDS = {"true", "false", "null", "not", "and", "or", "is", "in", "like", "between"}
_DEEPEST = 20

# Over a condition's shape, in which a name is `c` and a value is itself or `v`.
_TRIVIAL = re.compile(
    r"(?:.* )?(?:NOT NULL|NOTNULL)"
    r"|.* (?:<>|!=|NOT IN|NOT LIKE|IS NOT) .*"
    r"|.* I?LIKE '%+'"
    r"|c >=? (?:0|1|''|- v|- 1)|(?:0|1|- 1) <=? c"
    r"|c|NOT .*"
)
_SHAPE_WORDS = {*_CONSTANT_WORDS, "notnull", "ilike"}


def is_constant(condition: Sequence[Token]) -> bool:
    """It names no column, so it takes every row or none."""
    return all(
        it.kind in ("literal", "parameter", "symbol") or it.keyword in _CONSTANT_WORDS
        for it in condition
    )


def may_be_trivial(condition: Sequence[Token], nesting: int = 0) -> bool:
    """Whether it would count as no filter, should it turn out to hit every row.

    `status = 'cold'` never does: it says which rows are meant, even when all of them are.
    """
    if is_constant(condition) or nesting > _DEEPEST:
        return True
    depth = condition[0].depth
    for joiner, combine in (("or", any), ("and", all)):
        if len(parts := _split(condition, joiner, depth)) > 1:
            return combine(may_be_trivial(part, nesting + 1) for part in parts)
    if condition[0].keyword == "(" and all(token.depth > depth for token in condition[1:-1]):
        return may_be_trivial(condition[1:-1], nesting + 1)
    words = {token.keyword for token in condition}
    if "select" in words:
        return not words & {"where", "limit", "having"}
    texts, middle = [token.text.lower() for token in condition], len(condition) // 2
    if texts[middle] in ("=", "==", "is", "<=", ">=") and texts[:middle] == texts[middle + 1 :]:
        return True
    shape = " ".join(map(_shape_of, condition[:40])).replace("c . ", "")
    return bool(_TRIVIAL.fullmatch(shape))


def _split(condition: Sequence[Token], joiner: str, depth: int) -> list[Sequence[Token]]:
    cuts = [at for at, it in enumerate(condition) if it.keyword == joiner and it.depth == depth]
    edges = zip([-1, *cuts], [*cuts, len(condition)], strict=True)
    return [condition[start + 1 : end] for start, end in edges]


def _shape_of(token: Token) -> str:
    if token.kind in ("literal", "parameter"):
        return token.text if token.text in ("0", "1", "''", "'%'", "'%%'") else "v"
    return token.keyword.upper() if token.kind == "symbol" or token.keyword in _SHAPE_WORDS else "c"
