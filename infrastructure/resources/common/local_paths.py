"""Reads the path out of a URL that names something on this machine."""

from pathlib import Path
from urllib.parse import unquote

from ....domain.errors import InvalidRequest


def path_of(url: str, example: str) -> Path:
    """Takes the path as it was typed where that exists, and otherwise as percent-encoded."""
    typed = url.partition("://")[2]
    if not typed.startswith("/"):
        raise InvalidRequest(f"The URL needs an absolute path, as in {example}.")
    typed = "/" + typed.lstrip("/")
    try:
        return Path(typed if Path(typed).exists() else unquote(typed))
    except OSError as error:
        raise InvalidRequest(f"The URL's path cannot be used: {error.strerror}.") from None
