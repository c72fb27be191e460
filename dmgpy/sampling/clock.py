"""The time that a piece of work takes."""

import sys
import time

CPU_TICK = 1 / 64 if sys.platform == "win32" else 0.0
"""Windows adds to a thread's CPU time only every 15.6 ms."""


class Stopwatch:
    """Measures from its creation. Read it on the thread that made it."""

    def __init__(self) -> None:
        self._wall, self._cpu = time.perf_counter(), time.thread_time()

    def seconds(self) -> float:
        """By the wall clock, which is fine on every system."""
        return time.perf_counter() - self._wall

    def cpu_seconds(self) -> float:
        """This thread's CPU time. Within a tick of a coarse CPU clock, the wall clock is the better measure."""
        return min(time.thread_time() - self._cpu + CPU_TICK, self.seconds())
