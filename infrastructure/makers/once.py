"""A survey is shared by analysers on several threads, and reads each thing only once."""

import threading
from collections.abc import Callable
from functools import wraps
from typing import TypeVar

S = TypeVar("S")
T = TypeVar("T")


def computed_once(method: Callable[[S], T]) -> Callable[[S], T]:
    """Caches a method's result on its object. Other threads wait for the first call."""

    @wraps(method)
    def once(self: S) -> T:
        lock, kept = vars(self).setdefault(f"_once_{method.__name__}", (threading.Lock(), []))
        with lock:
            if not kept:
                kept.append(method(self))
        result: T = kept[0]
        return result

    return once
