"""Safety Ledger: preview, approve, execute once and roll back what agents do to your data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# For type checkers only. `__all__` says which of these names are public.
# ruff: noqa: F403, F405
if TYPE_CHECKING:
    from safety_ledger.api.client.client import Client
    from safety_ledger.api.client.errors import *
    from safety_ledger.api.client.guarded import keep_for_undo
    from safety_ledger.api.client.run import Run
    from safety_ledger.api.client.toolbox import Toolbox
    from safety_ledger.api.client.worker import Worker
    from safety_ledger.application.audit.answers import *
    from safety_ledger.application.makers.answers import *
    from safety_ledger.application.messages.answers import *
    from safety_ledger.application.oversight.messages import *
    from safety_ledger.application.tools.messages import CompensationRequest
    from safety_ledger.domain.errors import *
    from safety_ledger.domain.grants import Grant
    from safety_ledger.domain.makers.overrides import Override
    from safety_ledger.domain.makers.steps import Step
    from safety_ledger.domain.verdict import Alternative, Risk

__all__ = [
    "ActionAnswer",
    "AllowanceAnswer",
    "Alternative",
    "ApprovalAnswer",
    "BlameAnswer",
    "Blocked",
    "BoundAnswer",
    "ChangeAnswer",
    "CheckpointAnswer",
    "CircuitAnswer",
    "CircuitOpen",
    "Client",
    "CompensationRequest",
    "ConfirmationRequired",
    "ConflictAnswer",
    "ContentsUnavailable",
    "CoordinationAnswer",
    "Count",
    "DrillAnswer",
    "ErrorAnswer",
    "EventAnswer",
    "Forbidden",
    "FreezeAnswer",
    "Frozen",
    "Grant",
    "Held",
    "IdempotencyMismatch",
    "InvalidOperation",
    "InvalidRequest",
    "InvalidSettings",
    "InvalidState",
    "ItemErasureAnswer",
    "LedgerError",
    "ModelNotConfigured",
    "NoAnswer",
    "NoUsableReply",
    "NotExecuted",
    "NotFound",
    "NothingChanged",
    "OutcomeUnknown",
    "Override",
    "PastRunAnswer",
    "PlanAnswer",
    "PreviewAnswer",
    "PrincipalAnswer",
    "Progress",
    "ProofAnswer",
    "RateLimited",
    "RebuildAnswer",
    "RedoAnswer",
    "RedoReport",
    "Rejected",
    "ReportCard",
    "ResourceAnswer",
    "ResourceUnavailable",
    "ResultAnswer",
    "Risk",
    "RollbackReport",
    "Run",
    "RunAnswer",
    "RunChange",
    "SelfApproval",
    "StalePreview",
    "Step",
    "StoreUnavailable",
    "SweepAnswer",
    "TeamAnswer",
    "TimelineAnswer",
    "TooLarge",
    "Toolbox",
    "TotalsAnswer",
    "TriggerAnswer",
    "Unauthenticated",
    "UndoAnswer",
    "ValidationAnswer",
    "Verification",
    "Worker",
    "keep_for_undo",
]  # fmt: skip

# A name is imported when it is first used, so that the command line starts quickly. The modules
# are searched lightest first, and each needs most of those before it in any case.
_MODULES = (
    "domain.errors",
    "application.messages.answers",
    "api.client.errors",
    "application.audit.answers",
    "domain.makers.overrides",
    "domain.makers.steps",
    "application.makers.answers",
    "application.oversight.messages",
    "api.client.client",
    "api.client.worker",
    "api.client.guarded",
    "api.client.toolbox",
)


def __getattr__(name: str) -> Any:
    if name in __all__:
        for module in _MODULES:
            if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
