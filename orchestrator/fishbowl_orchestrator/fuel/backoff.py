"""How long to wait before asking a failing provider again."""

import random

FIRST = 0.5
# With this ceiling the first ten minutes hold at most 15 probes, and later ones fewer.
LONGEST = 90.0
JITTER = 0.2


def delay(failures: int, retry_after: float | None = None) -> float:
    """The wait after this many failures in a row. Jitter only lengthens it, and `retry_after` is a floor."""
    base = 0 if failures == 0 else min(FIRST * 2.0 ** min(failures - 1, 16), LONGEST)
    return max(base, retry_after or 0) * random.uniform(1, 1 + JITTER)
