"""The settings' hints, as the findings that they give rise to."""

from ....domain.facts import FindingKind, Hints


def hinted(hints: Hints) -> list[tuple[FindingKind, str]]:
    """Each glob, with what a match means."""
    globs: dict[FindingKind, tuple[str, ...]] = {
        "protected": hints.protected,
        "integration": hints.integrations,
        "human_made": hints.human_made,
    }
    return [(kind, glob) for kind in globs for glob in globs[kind]]
