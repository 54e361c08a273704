"""Where the `safety-ledger` command starts. Hooks run often, so they skip loading the rest."""

import gc
import sys

from ..hooks.agents import AGENTS


def main() -> None:
    if len(sys.argv) == 3 and sys.argv[1] == "hook" and sys.argv[2] in AGENTS:
        sys.exit(_answer_hook(sys.argv[2]))
    from .main import main as run_command

    run_command()


def _answer_hook(agent: str) -> int:
    """Nearly all that a hook allocates lives until it exits, so collecting it only takes time."""
    gc.set_threshold(1_000_000)
    from ..hooks.events import answer_standard_input

    status = answer_standard_input(agent)
    gc.freeze()
    return status
