"""For each route, a call that works on the latest stored ledger, and what it needs made first."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from urllib.parse import quote

_NUMBERS = count()
BUMP = {"statement": "UPDATE items SET n = n + 1 WHERE id = 4"}


class Things:
    """Each is made when a sample first names it, and belongs to the principal `agent`."""

    def __init__(self, world):
        self._world, self.name = world, f"new{next(_NUMBERS)}"
        self.now = world.now.isoformat()

    def __getitem__(self, name):
        return getattr(self, name)

    def fill(self, value):
        if isinstance(value, dict):
            return {name: self.fill(it) for name, it in value.items()}
        if isinstance(value, list):
            return [self.fill(it) for it in value]
        return value.format_map(self) if isinstance(value, str) else value

    @cached_property
    def past(self):
        return next(self._world.admin.actions(run_id="recent", limit=1))

    @cached_property
    def pending(self):
        return self._world.agent.propose("db", "sql", BUMP, run_id=self.name, execute="manual")

    @cached_property
    def risky(self):
        """Its verdict offers alternatives."""
        return self._world.propose("DELETE FROM items WHERE id = 5", run=self.name)

    @cached_property
    def bounded(self):
        pending = self.pending
        return self._world.admin.approve(pending.id, pending.preview.digest, up_to_items=1_000)

    @cached_property
    def approved(self):
        return self._world.approve(self.pending)

    @cached_property
    def allowed(self):
        return self._world.admin.allow(self.pending.run_id, 5)

    @cached_property
    def claimable(self):
        return self._world.approve(self._world.agent.propose("app", "book", run_id=self.name))

    @cached_property
    def claimed(self):
        return self._world.agent.claim(self.claimable.id)

    @cached_property
    def unknown(self):
        return self._world.agent.report(self.claimed.id, "unknown")

    @cached_property
    def to_compensate(self):
        done = self._world.agent.report(self.claimed.id, "done")
        self._world.admin.rollback(done.run_id)
        return done

    @cached_property
    def rolled_back(self):
        return self._world.admin.rollback(self._world.do(BUMP["statement"], run=self.name).run_id)

    @cached_property
    def in_conflict(self):
        return self._world.admin.rollback(self.unknown.run_id, dry_run=True)

    @cached_property
    def stored_report(self):
        return self._world.ledger.rollbacks.save_report(self.in_conflict)

    @cached_property
    def other(self):
        """Another agent, so that what is done to it stops no later call."""
        return self._world.admin.create_principal(self.name, "agent", stage="monitored")

    @cached_property
    def paused(self):
        return self._world.admin.pause_agent(self.other.name, "To be resumed")

    @cached_property
    def resource(self):
        return self._world.admin.add_resource(self.name, "caller://")

    @cached_property
    def frozen(self):
        return self._world.admin.freeze("To be lifted", resource=self.resource.name)

    @cached_property
    def link(self):
        return self._world.ledger.sessions.link_for(self._world.tokens["auditor"])


@dataclass(frozen=True)
class Sample:
    values: dict = field(default_factory=dict)
    """The parameters of the path and of the query."""
    body: dict | None = None

    def on(self, route, things):
        """The path, the query and the body."""
        query = things.fill(self.values)
        path = re.sub(r"\{(\w+)\}", lambda it: quote(query.pop(it[1])), route.split()[1])
        return path, query, things.fill(self.body)


PAST, RECENT = {"id": "{past.id}"}, {"run_id": "recent"}
PENDING, ITS_RUN = {"id": "{pending.id}"}, {"run_id": "{pending.run_id}"}
OTHER, DB, APP = {"name": "{other.name}"}, {"name": "db"}, {"name": "app"}
DIGEST, WHY = {"digest": "{pending.preview.digest}"}, {"reason": "A test"}
NEW_RESOURCE = {"name": "{name}", "url": "caller://"}
ITEM = {"resource": "crm", "collection": "contacts", "key": "1"}
STEP = {"id": "bump", "operation": "sql", "params": BUMP}

BOUNDED = {"id": "{bounded.id}"}

SAMPLES = {
    "POST /v1/actions": Sample(
        body={"resource": "db", "operation": "sql", "params": BUMP, "execute": "manual"}
    ),
    "GET /v1/actions/{id}": Sample(PAST),
    "GET /v1/actions/{id}/changes": Sample(PAST),
    "GET /v1/actions/{id}/overrides": Sample(PAST),
    "GET /v1/actions/{id}/wait": Sample(PAST | {"seconds": 0}),
    "GET /v1/actions/{id}/bound": Sample(BOUNDED),
    "POST /v1/actions/{id}/bound/withdraw": Sample(BOUNDED),
    "POST /v1/actions/{id}/approve": Sample(PENDING, DIGEST),
    "POST /v1/actions/{id}/edit": Sample(PENDING, {"params": BUMP}),
    "POST /v1/actions/{id}/reject": Sample(PENDING),
    "POST /v1/actions/{id}/cancel": Sample(PENDING),
    "POST /v1/actions/{id}/execute": Sample({"id": "{approved.id}"}),
    "POST /v1/actions/{id}/claim": Sample({"id": "{claimable.id}"}),
    "POST /v1/actions/{id}/report": Sample({"id": "{claimed.id}"}, {"outcome": "done"}),
    "POST /v1/actions/{id}/settle": Sample(
        {"id": "{unknown.id}"}, {"took_effect": True, "message": "Seen"}
    ),
    "POST /v1/actions/{id}/claim-compensation": Sample({"id": "{to_compensate.id}"}),
    "GET /v1/runs/{run_id}": Sample(RECENT),
    "POST /v1/runs/{run_id}/rollback": Sample(ITS_RUN),
    "POST /v1/runs/{run_id}/purge": Sample(ITS_RUN),
    "POST /v1/runs/{run_id}/resume": Sample({"run_id": "planned"}),
    "POST /v1/resources": Sample(body=NEW_RESOURCE),
    "POST /v1/resources/script": Sample(body=NEW_RESOURCE),
    "GET /v1/resources/{name}": Sample(DB),
    "POST /v1/resources/{name}/query": Sample(DB, {"statement": "SELECT * FROM items"}),
    "GET /v1/resources/{name}/gaps": Sample(DB),
    "POST /v1/resources/{name}/fix": Sample(DB),
    "POST /v1/resources/{name}/remove": Sample({"name": "{resource.name}"}),
    "POST /v1/resources/{name}/handlers": Sample(APP, {"tools": ["{name}"]}),
    "GET /v1/resources/{name}/compensations": Sample(APP),
    "POST /v1/principals": Sample(body={"name": "{name}", "role": "admin"}),
    "GET /v1/principals/{name}": Sample({"name": "agent"}),
    "POST /v1/principals/{name}/tokens": Sample({"name": "agent"}),
    "POST /v1/principals/{name}/revoke": Sample(OTHER),
    "POST /v1/principals/{name}/grants": Sample(OTHER, {"grants": []}),
    "POST /v1/freeze": Sample(body=WHY | {"resource": "{resource.name}"}),
    "POST /v1/unfreeze": Sample(body=WHY | {"resource": "{frozen.resource}"}),
    "GET /v1/agents/{name}": Sample({"name": "agent"}),
    "POST /v1/agents/{name}/promote": Sample(OTHER),
    "POST /v1/agents/{name}/stage": Sample(OTHER, WHY | {"stage": "supervised"}),
    "POST /v1/agents/{name}/rate": Sample({"name": "agent"}, {"score": 5}),
    "POST /v1/agents/{name}/complain": Sample(OTHER, WHY),
    "POST /v1/agents/{name}/review": Sample({"name": "agent"}),
    "POST /v1/agents/{name}/model": Sample({"name": "agent"}, {"model": "{name}"}),
    "POST /v1/agents/{name}/pause": Sample(OTHER, WHY),
    "POST /v1/agents/{name}/resume": Sample({"name": "{paused.name}"}, WHY),
    "POST /v1/allowances": Sample(body=ITS_RUN | {"items": 5}),
    "POST /v1/allowances/withdraw": Sample(body={"run_id": "{allowed.run_id}"}),
    "GET /v1/allowances": Sample({"run_id": "run"}),
    "POST /v1/sweeps": Sample(body={"resource": "db", "dry_run": True}),
    "GET /v1/sweeps/{run_id}": Sample({"run_id": "swept"}),
    "POST /v1/plans": Sample(body={"resource": "db", "steps": [STEP]}),
    "GET /v1/plans/{run_id}": Sample({"run_id": "planned"}),
    "POST /v1/coordinations": Sample(body={"objective": "Tidy up", "resources": ["db"]}),
    "GET /v1/coordinations/{run_id}": Sample({"run_id": "coordinated"}),
    "GET /v1/coordinations/{run_id}/log": Sample({"run_id": "coordinated"}),
    "GET /v1/progress/{run_id}": Sample({"run_id": "planned"}),
    "GET /v1/audit/stream": Sample({"after": 0, "follow": False}),
    "GET /v1/audit/blame": Sample(ITEM),
    "POST /v1/audit/forget-item": Sample(body=ITEM | {"dry_run": True}),
    "GET /v1/audit/timeline": Sample(RECENT),
    "GET /v1/audit/actions/{id}": Sample(PAST | {"at": "{now}"}),
    "GET /v1/audit/runs/{run_id}": Sample(RECENT | {"at": "{now}"}),
    "GET /v1/audit/inclusion": Sample({"position": 1}),
    "GET /v1/audit/consistency": Sample({"earlier": 1}),
    "POST /mcp": Sample(body={"jsonrpc": "2.0", "id": 1, "method": "tools/list"}),
    "GET /static/{path}": Sample({"path": "base.css"}),
    "GET /sign-in/{code}": Sample({"code": "{link}"}),
    "GET /actions/{id}": Sample(PAST),
    "GET /actions/{id}/items/{place}": Sample(PAST | {"place": "0"}),
    "GET /actions/{id}/proposal": Sample(PAST),
    "GET /actions/{id}/columns": Sample(PAST),
    "GET /runs/{run_id}": Sample(RECENT),
    "GET /agents/{name}": Sample({"name": "agent"}),
    "GET /coordination-logs/{run_id}": Sample({"run_id": "coordinated"}),
    "GET /audit/item": Sample(ITEM),
    "POST /decide": Sample(
        body={"verb": "approve", "chosen": "{pending.id}:{pending.preview.digest}"}
    ),
    "POST /actions/{id}/bound/withdraw": Sample(BOUNDED),
    "POST /actions/{id}/execute": Sample({"id": "{approved.id}"}, DIGEST),
    "POST /actions/{id}/settle": Sample(
        {"id": "{unknown.id}"}, {"took_effect": "yes", "message": "Seen"}
    ),
    "POST /actions/{id}/edit": Sample({"id": "{risky.id}"}, {"alternative": "schedule"}),
    "POST /v1/runs/{run_id}/redo": Sample({"run_id": "{rolled_back.run_id}"}),
    "POST /v1/rollbacks": Sample(body={"run_ids": ["{pending.run_id}"]}),
    "GET /v1/rollbacks/conflicts": Sample({"cursor": "{in_conflict.conflicts_cursor}"}),
    "GET /rollback/report": Sample({"report": "{stored_report}"}),
    "POST /rollback": Sample(body=ITS_RUN),
    "POST /rollback/check": Sample(body=ITS_RUN),
    "POST /resume": Sample(body={"run_id": "planned"}),
    "POST /agents/{name}/{step}": Sample(OTHER | {"step": "pause"}, {"message": "A test"}),
}
SAMPLES |= {
    "POST /mcp/": SAMPLES["POST /mcp"],
    "POST /allowance": SAMPLES["POST /v1/allowances"],
    "POST /allowance/withdraw": SAMPLES["POST /v1/allowances/withdraw"],
}


def sample_for(route):
    """A form of the console takes what its route under /v1 does, unless it is listed."""
    return SAMPLES.get(route) or SAMPLES.get(route.replace(" /", " /v1/"), Sample())
