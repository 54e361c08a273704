"""A resource driven through its port alone, for tests that need many rounds or an exact fault."""

import itertools

from safety_ledger.application.ports.resource import Approval
from safety_ledger.domain.operation import Operation

from .resource_contract import SALT, config_for, dry_run, undo


class Direct:
    def __init__(self, kind, url, home, **config):
        self.home, self.config = home, config_for(url, home, **config)
        self.resource, self._numbers = kind.open(self.config), itertools.count()
        self.kept = None

    def preview(self, name, **params):
        return self.resource.preview(Operation(name, params), SALT)

    def approved(self, name, attempt=None, **params):
        """Previews now, and returns the function that applies."""
        preview = self.preview(name, **params)
        approval = Approval(preview.digest, SALT, preview.pins)
        attempt = attempt or f"do {next(self._numbers)}"
        return lambda: self.resource.apply(Operation(name, params), approval, attempt, self._keep)

    def do(self, name, **params):
        self.approved(name, **params)()
        return self.kept

    def undo(self, effect, attempt=None):
        return undo(self.resource, effect, attempt or f"undo {next(self._numbers)}")

    def undo_all(self, effects):
        """Last first, after a dry run, as a rollback does."""
        dry_run(self.resource, reversed(effects))
        return [self.undo(effect).receipt for effect in reversed(effects)]

    def _keep(self, effect):
        self.kept = effect
        return "receipt"
