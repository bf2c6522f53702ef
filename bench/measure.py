"""Clocks and memory gauges for the benchmarks. The gauges need Linux."""

import ctypes
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

SETTLE = 0.2  # seconds for the last contestant's spinning threads to go to sleep
LAUNCHER = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3)"""


def seconds(work: Callable[[], Any]) -> float:
    """The least time of three runs. Quick work gets as many as fit in a fifth of a second, and slow work gets one."""
    time.sleep(SETTLE)
    times, total = [], 0.0
    while total < (3 if len(times) < 3 else 0.2):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
        total += times[-1]
    return min(times)


def run(*command: Any) -> bytes:
    return subprocess.run([str(word) for word in command], check=True, capture_output=True).stdout


def peak_megabytes(*command: Any) -> float:
    """That of a whole process. It is started from a small one, since a child's peak begins at its parent's."""
    return float(run(sys.executable, "-c", LAUNCHER, *command))


def extra_megabytes(work: Callable[[], Any]) -> float:
    """How far this process grows at most during `work`."""

    def gauge(name: str) -> float:
        return int(re.findall(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1e3

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = gauge("VmRSS")
    work()
    return gauge("VmHWM") - before
