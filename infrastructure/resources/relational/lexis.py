"""Patterns for pieces of SQL, so that every reader agrees where quotes and comments end."""

import re

_LETTER = r"A-Za-z_\x80-\U0010ffff"
WORD = rf"[{_LETTER}][{_LETTER}0-9$]*+"
STRING = r"'(?:[^']++|'')*+'"
NAME = r'"(?:[^"]++|"")*+"'

# The rest are PostgreSQL's alone.
BLANK = r"[ \t\n\r\f\v]++|--[^\n\r]*+"
DOLLAR_QUOTE = rf"\$(?:[{_LETTER}][{_LETTER}0-9]*+)?\$"
_ESCAPED = r"'(?:[^'\\]++|\\.|'')*+'"
# A string goes on after a line break, and an escape string keeps its escapes when it does.
_GOES_ON = r"(?:[ \t\f\v]|--[^\n\r]*+)*+[\n\r](?:[ \t\n\r\f\v]|--[^\n\r]*+)*+"
ESCAPE_STRING = rf"[eE]{_ESCAPED}(?:{_GOES_ON}{_ESCAPED})*+"
_COMMENT_EDGE = re.compile(r"/\*|\*/")


def end_of_nested_comment(sql: str, start: int) -> int:
    depth = 0
    for edge in _COMMENT_EDGE.finditer(sql, start):
        depth += 1 if edge[0] == "/*" else -1
        if depth == 0:
            return edge.end()
    return len(sql)
