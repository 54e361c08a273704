"""Lets a test call a program's steps, by one line of JSON each way."""

import json
import os
import sys

URL = os.environ["DATABASE_URL"]


def serve(steps, failure, sqlstate_of):
    """`failure` is what the client raises for an error of the database."""
    by_name = {step.__name__: step for step in steps}
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        try:
            answer = {"value": by_name[name](*arguments)}
        except failure as error:
            answer = {"sqlstate": sqlstate_of(error), "message": str(error)}
        print(json.dumps(answer), flush=True)
