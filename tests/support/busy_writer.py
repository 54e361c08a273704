"""Someone else who keeps writing to a guarded database."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


@contextmanager
def writing(write, every=0.02):
    """Calls `write` on another thread. Gives a function that waits until a new call has ended."""
    stop, wrote = threading.Event(), threading.Event()

    def keep_writing():
        while not stop.wait(every):
            write()
            wrote.set()

    def wait_for_a_write():
        for _ in range(2):  # The first may have been under way.
            wrote.clear()
            assert wrote.wait(10)

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(keep_writing)
        try:
            yield wait_for_a_write
        finally:
            stop.set()
            writer.result()
