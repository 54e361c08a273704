"""The file system's errors, as the ledger's."""

import errno
import os

from ....domain.errors import InvalidOperation, LedgerError, ResourceUnavailable
from .paths import spelt

_LASTING = {errno.EACCES, errno.EPERM, errno.ENAMETOOLONG, errno.EXDEV, errno.EINVAL, errno.EILSEQ}


def refusal(error: OSError) -> LedgerError:
    name = error.filename
    what = f" for '{spelt(os.fsencode(name))[:200]}'" if isinstance(name, str | bytes) else ""
    detail = f"The file system refused{what}: {error.strerror}."
    if error.errno in _LASTING:
        return InvalidOperation(detail)
    return ResourceUnavailable(f"{detail} Try again once that is put right.", retry_after=30)
