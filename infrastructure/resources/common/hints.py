"""The globs in the settings' hints, each with the kind of finding for a match."""

from ....domain.facts import FindingKind, Hints


def hinted(hints: Hints) -> list[tuple[FindingKind, str]]:
    globs: dict[FindingKind, tuple[str, ...]] = {
        "protected": hints.protected,
        "integration": hints.integrations,
        "human_made": hints.human_made,
    }
    return [(kind, glob) for kind in globs for glob in globs[kind]]
