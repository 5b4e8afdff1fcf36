import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """For imports, which make little garbage. Looking for it takes a fifth of a command's time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def collect_seldom() -> None:
    """Call once a process has started. Python's default spends a quarter of a busy worker's time looking for cycles."""
    gc.collect()
    # What is loaded by now lives as long as the process.
    gc.freeze()
    gc.set_threshold(10_000, 5, 5)
