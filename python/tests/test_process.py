"""The command and the package as a process: signals, memory, system calls and threads."""

import os
import platform
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from support import run_cli

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these are Linux's limits and signals")


def run_python(code, **environment):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | environment)


@pytest.mark.parametrize(("name", "signal_number"), [("t.csv", signal.SIGTERM), ("t.npy", signal.SIGINT)])
def test_a_signal_while_writing_leaves_no_file(name, signal_number, tmp_path):
    command = ["oneuron", "generate", "relu", "-n", "2000000", "-d", "20", "-o", name]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        while not any(tmp_path.iterdir()) and process.poll() is None:
            time.sleep(0.001)
        process.send_signal(signal_number)
        assert (process.wait(), process.stderr.read().strip()) == (128 + signal_number, "interrupted")
    assert not any(tmp_path.iterdir())


def test_two_outputs_cannot_share_a_file(tmp_path):
    outputs = ["-o", tmp_path / "same.html", "--report", f"{tmp_path}/../{tmp_path.name}/same.html"]
    process = run_cli("fit", "-", "--target", "y", *outputs, stdin="a,y\n1,2\n2,3\n3,5\n")
    assert (process.returncode, "two outputs" in process.stderr, any(tmp_path.iterdir())) == (1, True, False)


def test_escapes_do_not_reach_the_terminal():
    table = "k\x1b[2J,y\n" + "a\x1b[31m,1\nb,2\nb,2.1\na\x1b[31m,\n" * 3
    for target in ("y", "nothing"):
        process = run_cli("fit", "-", "--target", target, "-a", "identity", stdin=table)
        assert "\\u{1b}" in process.stderr
        assert "\x1b" not in process.stdout + process.stderr


def test_a_simulation_too_large_for_memory_raises_an_error():
    process = run_python("""
import resource, oneuron
resource.setrlimit(resource.RLIMIT_AS, (6 << 30, 6 << 30))
try:
    oneuron.simulate("silu", dim=9000)
except MemoryError as error:
    print(error)
""")
    assert "not enough memory" in process.stdout, process.stderr


def test_a_million_columns_take_less_than_half_a_gigabyte(tmp_path):
    names = ",".join([*(f"c{j}" for j in range(999_999)), "y"])
    np.savetxt(tmp_path / "t", np.random.default_rng(0).integers(0, 999, (6, 10**6)), "%d", ",", header=names)
    process = run_python(f"""
import resource, subprocess
process = subprocess.run(["oneuron", "fit", "{tmp_path}/t", "--target", "y", "-a", "identity"], capture_output=True)
print(process.returncode, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)
""")
    status, megabytes = map(int, process.stdout.split())
    assert (status, megabytes < 500) == (3, True), megabytes


FIT_SCRIPT = """
import os, threading, numpy as np
from oneuron import NeuronRegressor
x = np.random.default_rng(0).standard_normal((200_000, 20))
fit = lambda: print(NeuronRegressor("tanh").fit(x, np.tanh(x[:, 0])).status_)
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the numbers of system calls differ")
def test_a_fit_runs_under_a_filter_that_kills_on_scheduling_calls():
    process = run_python(f"""{FIT_SCRIPT}
import ctypes, struct
LOAD, JUMP_IF_EQUAL, RETURN, KILL, ALLOW = 0x20, 0x15, 6, 0x80000000, 0x7FFF0000
# setpriority, sched_setparam, sched_setscheduler, sched_setaffinity and sched_setattr.
bans = [step for call in (141, 142, 144, 203, 314) for step in [(JUMP_IF_EQUAL, 0, 1, call), (RETURN, 0, 0, KILL)]]
steps = [(LOAD, 0, 0, 0), *bans, (RETURN, 0, 0, ALLOW)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
program = ctypes.create_string_buffer(struct.pack("HP", len(steps), ctypes.addressof(code)))
NO_NEW_PRIVILEGES, SECCOMP, FILTER = 38, 22, 2
system = ctypes.CDLL(None)
if system.prctl(NO_NEW_PRIVILEGES, 1, 0, 0, 0) or system.prctl(SECCOMP, FILTER, program, 0, 0):
    raise SystemExit(77)
fit()
""")
    if process.returncode == 77:
        pytest.skip("this system has no seccomp")
    assert (process.returncode, process.stdout) == (0, "exact\n")


@pytest.mark.parametrize("limit", [1, 2])
def test_all_callers_share_one_pool_that_honours_omp_num_threads(limit):
    code = f"""{FIT_SCRIPT}
count = lambda: len(os.listdir("/proc/self/task"))
before, barrier = count(), threading.Barrier(5)
for _ in range(4):
    threading.Thread(target=lambda: (fit(), barrier.wait(), barrier.wait())).start()
barrier.wait()
print(count() - before - 4)
barrier.wait()
"""
    assert int(run_python(code, OMP_NUM_THREADS=str(limit)).stdout.split()[-1]) <= limit - 1
