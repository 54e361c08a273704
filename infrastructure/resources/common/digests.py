"""The digest of an operation whose effect has no volatile values to find."""

import hmac
import json
from collections.abc import Iterable
from typing import Any

from ....domain.operation import Operation


def digest_of(operation: Operation, salt: bytes, items: Iterable[Any]) -> str:
    """Each item is a JSON value that holds all that an approval covers of one change."""
    digest = hmac.new(salt, digestmod="sha256")
    digest.update(json.dumps([operation.name, operation.params], sort_keys=True).encode())
    for item in items:
        digest.update(b"\n" + json.dumps(item).encode())
    return digest.hexdigest()
