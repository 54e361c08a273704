"""Runs one campaign, prints its report, and exits with 1 if it failed."""

import argparse
import logging
import signal
import sys

from . import campaign
from .plan import PARTS, Plan
from .sabotage import SABOTAGES
from .volume import take_private_mounts


def main():
    parser = argparse.ArgumentParser(prog="python -m chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kills", type=int, default=1_000, help="at least this many")
    parser.add_argument("--store", choices=("postgres", "sqlite"), default="postgres")
    parser.add_argument(
        "--parts", nargs="*", default=PARTS, choices=PARTS, help="only these, or none"
    )
    parser.add_argument("--short", action="store_true", help="kill at fewer steps")
    parser.add_argument(
        "--sabotage", action="append", default=[], choices=SABOTAGES, help="break this on purpose"
    )
    plan = Plan(**vars(parser.parse_args()))
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", datefmt="%T")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that PostgreSQL is stopped.
    try:
        take_private_mounts()
        own_mounts = True
    except OSError as error:
        print(f"No disk is filled, since a private mount is not allowed: {error.strerror}.")
        own_mounts = False
    with campaign.scratch_folder() as folder:
        report = campaign.run(plan, folder, own_mounts=own_mounts)
        print(report)
        if not report.passed:
            sys.exit(f"The servers' log and the events are in {folder}.")


main()
