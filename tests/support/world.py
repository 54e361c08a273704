"""A ledger with an admin, a reviewer and an agent, reached through its real routes."""

import os

import httpx2

from safety_ledger.api.http.in_process import InProcess
from safety_ledger.api.root import open_ledger
from safety_ledger.application.messages.requests import NewPrincipal
from safety_ledger.application.ports.clock import utc_now
from safety_ledger.domain.principal import Caller

ALL = ["read", "write", "delete"]


def counts(preview_or_result):
    return {c.collection: (c.inserted, c.updated, c.deleted) for c in preview_or_result.changes}


class World:
    def __init__(self, home, store_url=None, settings="", *, clock=utc_now, tokens=None):
        """With `tokens`, the home has its settings and a ledger with these principals."""
        self.home, self.store_url, self.clock = home, store_url, clock
        self.tokens, self.ledger = dict(tokens or {}), None
        if tokens:
            self.restart()
            return
        home.mkdir(parents=True, exist_ok=True)
        (home / "safety-ledger.toml").write_text(settings)
        self._open()
        self.admin = self.principal("admin", "admin")
        self.reviewer = self.principal("reviewer", "reviewer")
        self.agent = self.principal("agent", "agent", [{"resource": "*", "permissions": ALL}])

    def principal(self, name, role="agent", grants=(), **more):
        request = NewPrincipal(name=name, role=role, grants=grants, **more)
        self.tokens[name] = self.ledger.principals.create(Caller.built_in("os:test"), request).token
        return self.client(name)

    def client(self, name):
        return self.routes.client(self.tokens[name])

    def http(self, name=None):
        """For what the typed client hides: status codes, headers and malformed bodies."""
        headers = {"Authorization": f"Bearer {self.tokens[name]}"} if name else {}
        return httpx2.Client(
            base_url="http://ledger.invalid", transport=self.routes, headers=headers
        )

    def environment(self, name=None):
        """For a process that works on this ledger."""
        variables = {"SAFETY_LEDGER_HOME": str(self.home)}
        if self.store_url:
            variables["SAFETY_LEDGER_STORE"] = self.store_url
        if name:
            variables["SAFETY_LEDGER_TOKEN"] = self.tokens[name]
        return os.environ | variables

    def restart(self, settings=None):
        if settings is not None:
            (self.home / "safety-ledger.toml").write_text(settings)
        self._open()
        self.admin, self.reviewer, self.agent = map(self.client, ("admin", "reviewer", "agent"))

    def propose(self, statement, *, resource="db", run="run", parameters=None, **more):
        params = {"statement": statement} | ({"parameters": parameters} if parameters else {})
        return self.agent.propose(resource, "sql", params, run_id=run, **more)

    def approve(self, action):
        """Whatever the verdict, so long as an admin can let it through."""
        assert action.preview, action.validation.reasoning
        blocked = action.status == "blocked"
        return self.admin.approve(
            action.id, action.preview.digest, message="Seen", override=blocked
        )

    def do(self, statement, **more):
        action = self.approve(self.propose(statement, **more))
        assert action.status == "executed", action.error
        return action

    def roll_back(self, run="run", **how):
        return self.reviewer.rollback(run, **how)

    def settle(self, takes, run="run", step=None):
        """Choose for each conflict by its key, and restore all that can be."""
        step = step or self.reviewer.rollback
        shown = step(run, dry_run=True)
        chosen = [choice(it, takes[it.key]) for it in shown.conflicts if it.key in takes]
        return step(run, on_conflict="skip_items", digest=shown.digest, resolutions=chosen)

    def event_types(self, **filters):
        return [event.type for event in self.admin.events(**filters)]

    def refusals(self):
        """What was attempted and the code, for each refusal on the record."""
        refused = (e.data for e in self.admin.events() if e.type == "refusal.recorded")
        return [(data["attempted"], data["code"]) for data in refused]

    def close(self):
        self.ledger.close()

    def _open(self):
        if self.ledger:
            self.ledger.close()
        self.ledger = open_ledger(self.home, self.store_url, clock=self.clock)
        self.routes = InProcess(self.ledger)


def choice(conflict, take):
    return conflict.model_dump(include={"action_id", "collection", "key"}) | {"take": take}
