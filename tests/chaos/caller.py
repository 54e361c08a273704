"""One principal's calls. Each is repeated, under one key and on either server, until answered."""

import json
import time
from http.client import HTTPConnection, HTTPException
from uuid import uuid4

SPELL_SECONDS = 3
"""All callers favour one server, then the other, then neither. One that writes alone uses its
memory of the store and its quickest commits, and must notice when the other writes again."""
_ANSWER_SECONDS = 300


class Unanswered(Exception):
    pass


class GaveUp(Exception):
    """The caller has gone away, and leaves what it began to the ledger."""


class Caller:
    def __init__(self, token, ports, witness, chance, patience):
        self._token, self._witness, self._patience = token, witness, patience
        self._chance = chance
        self.gives_up = 0.0
        """How likely it is not to repeat a call whose first connection broke."""
        self._connections = [HTTPConnection("127.0.0.1", it, _ANSWER_SECONDS) for it in ports]

    def get(self, path):
        return self._call("GET", path, None)

    def post(self, path, **body):
        """The answer, or for a refusal the problem, which has a `code`."""
        return self._call("POST", path, json.dumps(body).encode())

    def propose(self, task, run, execute="on_approval"):
        self._witness.tasks[task.name] = task
        return self.post(
            "/v1/actions",
            run_id=run,
            resource=task.resource,
            operation=task.operation,
            params=task.params,
            reason=task.name,
            execute=execute,
        )

    def every(self, path):
        page = self.get(path)
        yield from page["items"]
        while page["next_cursor"]:
            page = self.get(f"{path}&cursor={page['next_cursor']}")
            yield from page["items"]

    def close(self):
        for connection in self._connections:
            connection.close()

    def _call(self, method, path, body):
        headers = {
            "Authorization": f"Bearer {self._token}",
            "Content-Type": "application/json",
            "Idempotency-Key": uuid4().hex,
        }
        favoured = self._connections[int(time.monotonic() / SPELL_SECONDS) % 3 :][:1]
        for tries, _ in enumerate(self._patience.tries(0.03)):
            connection = self._chance.choice((None if tries else favoured) or self._connections)
            try:
                connection.request(method, path, body, headers)
                response = connection.getresponse()
                last = response.read()
            except (OSError, HTTPException) as error:
                connection.close()
                last = error
                if not tries and self._chance.random() < self.gives_up:
                    raise GaveUp from None
            else:
                answer = self._witness.hear(last)
                if response.status < 500:
                    return answer
                if response.status != 503:
                    raise Unanswered(f"{method} {path} was answered with {response.status}.")
        raise Unanswered(f"{method} {path} was never answered. The last try gave: {last!r:.300}")
