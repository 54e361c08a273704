import itertools
from dataclasses import replace

import pytest

from safety_ledger.application.ports.resource import Approval, UndoConflict
from safety_ledger.application.settings import Limits
from safety_ledger.domain.operation import Operation
from safety_ledger.infrastructure.resources.postgres.kind import PostgresKind
from support.postgres_oracle import PostgresDatabase
from support.resource_contract import SALT, config_for, undo


def _operation(statement, parameters=None):
    if isinstance(statement, Operation):
        return statement
    return Operation("sql", {"statement": statement, "parameters": parameters})


class Guarded(PostgresDatabase):
    """A database with the oracle's methods, and the resource that guards it."""

    _attempts = map(str, itertools.count())
    resource = None

    def guard(self, home, hints=None, **limits):
        config = config_for(self.url, home, limits=Limits(**limits), hints=hints)
        self.config = replace(config, setup=PostgresKind().install(config).setup)
        self.resource = PostgresKind().open(self.config)

    def preview(self, statement, parameters=None):
        return self.resource.preview(_operation(statement, parameters), SALT)

    def apply(self, statement, preview, parameters=None, attempt=None, keeping=lambda: None):
        kept = []

        def keep(effect):
            keeping()
            kept.append(effect)
            return "receipt"

        approval = Approval(preview.digest, SALT, preview.pins)
        operation = _operation(statement, parameters)
        self.resource.apply(operation, approval, attempt or next(self._attempts), keep)
        return kept[-1]

    def do(self, statement, parameters=None):
        return self.apply(statement, self.preview(statement, parameters), parameters)

    def undo(self, effect):
        undo(self.resource, effect, next(self._attempts))

    def query(self, statement, parameters=None, scope=None, **more):
        params = {"statement": statement, "parameters": parameters, **more}
        return self.resource.query(params, lambda name: scope is None or name in scope)

    def round_trip(self, statement, parameters=None):
        """Do it and undo it, which must leave every table as it was. Returns the counts."""
        before = self.dump()
        effect = self.do(statement, parameters)
        assert self.dump() != before
        self.undo(effect)
        assert self.dump() == before
        return self.counts(effect)

    def conflicts(self, effect):
        """Undo must refuse, and change nothing."""
        before = self.dump()
        with pytest.raises(UndoConflict) as refusal:
            self.undo(effect)
        assert self.dump() == before
        return refusal.value.conflicts

    def refusal(self, statement, error, parameters=None):
        """The preview must fail in this way, and change nothing."""
        before = self.dump()
        with pytest.raises(error) as refusal:
            self.preview(statement, parameters)
        assert self.dump() == before
        return refusal.value

    @staticmethod
    def counts(effect):
        return {c.collection: (c.inserted, c.updated, c.deleted) for c in effect.counts}

    def close(self):
        super().close()
        if self.resource:
            self.resource.close()


@pytest.fixture
def database(postgres):
    """Makes a database from a script, and leaves it unguarded."""
    made = []

    def database(script="", server=postgres, **options):
        made.append(Guarded(server, script, **options))
        return made[-1]

    yield database
    for db in made:
        db.close()
        if db.server is postgres:
            db.drop()


@pytest.fixture
def guarded(database, tmp_path):
    def guarded(script, **settings):
        db = database(script)
        db.guard(tmp_path / "home", **settings)
        return db

    return guarded


@pytest.fixture(scope="module")
def shared(request, postgres, tmp_path_factory):
    """One database from the module's SCRIPT, for tests that leave it as they found it."""
    db = Guarded(postgres)
    if extensions := getattr(request.module, "AS_SUPERUSER", None):
        db.as_superuser(extensions.format(owner=db.name))
    db.write(request.module.SCRIPT)
    db.guard(tmp_path_factory.mktemp("home"))
    yield db
    db.close()
    db.drop()
