"""Where the `safety-ledger` command starts. Hooks run often, so they skip loading the rest."""

import sys

from ..hooks.agents import AGENTS


def main() -> None:
    if len(sys.argv) == 3 and sys.argv[1] == "hook" and sys.argv[2] in AGENTS:
        from ..hooks.events import answer_standard_input

        sys.exit(answer_standard_input(sys.argv[2]))
    from .main import main as run_command

    run_command()
