"""A notice as the body of a webhook, or of a message to Slack."""

import html
import re
from typing import Any

from .notices import Notice

_SLACK_CHARACTERS = 3_000
"""Slack refuses a message with a longer section."""


def as_webhook(notice: Notice, link: str) -> dict[str, Any]:
    return {
        "type": notice.type,
        "timestamp": f"{notice.at:%FT%T.%fZ}",
        "data": {**notice.data, "summary": f"{notice.title}. {notice.text}", "url": link},
    }


def as_slack(notice: Notice, link: str) -> dict[str, Any]:
    """Callers' text is sent as plain text, so that it cannot mention anyone or add a link."""
    heading = f"*<{_escaped(link)}|{notice.title}>*"
    text = _escaped(notice.text)
    if len(text) > _SLACK_CHARACTERS:
        text = re.sub(r"&\w*$", "", text[: _SLACK_CHARACTERS - 1]) + "…"
    words = {"type": "plain_text", "text": text, "emoji": False}
    return {
        "text": heading,
        "unfurl_links": False,
        "blocks": [
            {"type": "section", "text": {"type": "mrkdwn", "text": heading, "verbatim": True}},
            {"type": "section", "text": words},
        ],
    }


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)
