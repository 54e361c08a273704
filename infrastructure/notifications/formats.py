"""A notice as the body of a webhook, or of a message to Slack."""

import html
from typing import Any

from .notices import Notice


def as_webhook(notice: Notice, link: str) -> dict[str, Any]:
    return {
        "type": notice.type,
        "timestamp": f"{notice.at:%FT%T.%fZ}",
        "data": {**notice.data, "summary": f"{notice.title}. {notice.text}", "url": link},
    }


def as_slack(notice: Notice, link: str) -> dict[str, Any]:
    """Callers' text is sent as plain text, so that it cannot mention anyone or add a link."""
    heading = f"*<{_escaped(link)}|{notice.title}>*"
    words = {"type": "plain_text", "text": _escaped(notice.text), "emoji": False}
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
