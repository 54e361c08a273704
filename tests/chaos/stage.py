"""Sets up all that a campaign runs on, in one scratch folder and on loopback ports."""

import random
from contextlib import ExitStack, closing

from support.postgres_oracle import PostgresDatabase
from support.postgres_server import PostgresServer
from support.processes import reserved_port
from support.sqlite_oracle import SqliteFile

from .caller import Caller
from .crowd import AGENTS, PEOPLE
from .fleet import Fleet
from .model import till
from .model.database import Database
from .model.files import Files, Project
from .model.stored import Stored
from .model.witness import Witness
from .patience import Patience
from .plan import CLAIM_SECONDS
from .relay import Relay
from .specialists import specialist_in
from .steps import DATABASES, steps_of
from .volume import Volume

SETTINGS = """
limits.claim_minutes = {claim_minutes}
recovery.journal_days = {journal_days}
audit.checkpoint_seconds = 1

[oversight]
breaker = {{ open_seconds = 0.2, max_open_seconds = 0.4 }}
flood.refusals = "off"
triggers.failures.response = "off"
triggers.deletion_rate.response = "off"
triggers.response_time.response = "off"
triggers.recovery_requests.response = "off"
"""


class Stage(ExitStack):
    def __init__(self, plan, folder):
        super().__init__()
        self.plan, self.folder, self.witness = plan, folder, Witness()
        self.steps = steps_of(plan)
        self.patience, self.volumes, self.postgres = Patience(), {}, None
        self.resources, self.relays, self._urls, self.tokens = {}, {}, {}, {}

    def build(self, *, own_mounts):
        for name in ("files", "store"):
            (self.folder / name).mkdir()
            if own_mounts:
                self.volumes[name] = self._closed_after(Volume(self.folder / name))
        if self.plan.needs_postgres:
            self.postgres = PostgresServer(durable=True)
            self.callback(self.postgres.remove)
        home = self.folder / "files" / "home"
        home.mkdir()
        settings = SETTINGS.format(
            claim_minutes=CLAIM_SECONDS / 60, journal_days=self.plan.idle_seconds / 86_400
        )
        (home / "safety-ledger.toml").write_text(settings + self._make_resources())
        variables = {"SAFETY_LEDGER_HOME": str(home), "SAFETY_LEDGER_LOG_LEVEL": "warning"}
        url = self.postgres.new_database() if self.plan.store == "postgres" else None
        if url:
            self.postgres.move_database(url.rpartition("/")[2], self.folder / "store" / "tables")
            variables["SAFETY_LEDGER_STORE"] = self._relayed("server to store", url)
        else:
            (home / "ledger.db").symlink_to(self.folder / "store" / "ledger.db")
        self.stored = Stored(home, url)
        self._start_servers(variables)
        self._enrol()

    def chance(self, purpose):
        return random.Random(f"{self.plan.seed} {purpose}")

    def caller(self, name, ports=None):
        ports = ports or [relay.port for relay in self.relays["client to server"]]
        chance = self.chance(f"{name}'s servers")
        caller = Caller(self.tokens[name], ports, self.witness, chance, self.patience)
        return self._closed_after(caller)

    def owed_steps(self):
        """Those that have had the fewest kills."""
        fewest = min(self.fleet.kills[step] for step in self.steps)
        return [step for step in self.steps if self.fleet.kills[step] <= fewest]

    def databases(self):
        return [it for name, it in self.resources.items() if name in DATABASES]

    def use_store(self, url):
        """From now on, the ledger is the one in this PostgreSQL database."""
        self.stored.url = self.fleet.variables["SAFETY_LEDGER_STORE"] = url

    def reconnect(self):
        """The oracle's own connection does not outlive a restart."""
        if "postgres" in self.resources:
            self._guarded.close()

    def _make_resources(self):
        """Returns the settings that they need."""
        stock, wanted, settings = 100 + self.plan.kills, self.plan.resources, ""
        tables = 8 + self.plan.kills // 40 if "schema changes" in self.plan.parts else 0
        if "postgres" in wanted:
            self._guarded = self._closed_after(PostgresDatabase(self.postgres))
            url = self._relayed("server to guarded database", self._guarded.url)
            self._add(Database("postgres", self._guarded, stock, tables), url)
        if "sqlite" in wanted:
            file = SqliteFile(self.folder / "guarded.db")
            self._add(Database("sqlite", file, stock, tables), file.url)
        if "folder" in wanted:
            files = Files(self.folder / "guarded", 2 * stock)
            self._add(files, files.url)
        if "recorded changes" in self.plan.parts:
            project = Project(self.folder / "project", stock // 4)
            self._add(project, project.url)
        if "tool" in wanted:
            service = self._closed_after(till.Till())
            self._add(service, service.url)
            settings = till.SETTINGS.format(port=self._relay("server to tool", service.port).port)
        return settings

    def _start_servers(self, variables):
        self.ports = [self.enter_context(reserved_port()) for _ in range(2)]
        gateways = dict.fromkeys(self.ports)
        for port in self.ports:
            self._relay("client to server", port)
            if "gateway" in self.plan.parts:
                gateways[port] = self.enter_context(reserved_port())
                self._relay("client to gateway", gateways[port])
        log = self.folder / "servers.log"
        self.fleet = self._closed_after(Fleet(variables, gateways, log, self.plan.sabotage))
        self.tokens["admin"] = self.fleet.start()

    def _enrol(self):
        admin, grant = self.caller("admin"), {"resource": "*", "permissions": _ALL}
        for name, url in self._urls.items():
            if "code" in (answer := admin.post("/v1/resources", name=name, url=url)):
                raise RuntimeError(answer["detail"])
        agents = {n: {"role": "agent", "stage": s, "grants": [grant]} for n, s in AGENTS.items()}
        people = PEOPLE | dict.fromkeys(map(specialist_in, self.plan.parts), "reviewer")
        for name, fields in (agents | {n: {"role": role} for n, role in people.items()}).items():
            self.tokens[name] = admin.post("/v1/principals", name=name, **fields)["token"]

    def _add(self, resource, url):
        self.resources[resource.name], self._urls[resource.name] = resource, url

    def _relay(self, link, port):
        self.relays.setdefault(link, []).append(relay := self._closed_after(Relay(port)))
        return relay

    def _relayed(self, link, url):
        port = self.postgres.port
        return url.replace(f":{port}/", f":{self._relay(link, port).port}/")

    def _closed_after(self, thing):
        return self.enter_context(closing(thing))


_ALL = ["read", "write", "delete", "schema"]
