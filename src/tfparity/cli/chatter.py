"""Keep TensorFlow's chatter off the terminal, and let its errors through.

Its C++ code writes some lines straight to stderr whatever the log level, and at any time. They
pass through this file, run as a process of its own so that it also outlives a crash to report it.
"""

import atexit
import os
import re
import subprocess
import sys
from contextlib import suppress

# Mere information, and what every machine without an NVIDIA driver logs as an error.
CHATTER = re.compile(
    rb"^(I\d{4} |WARNING: All log messages before)|Unable to register cu\w+ factory"
    rb"|computation placer already registered|To enable the following instructions"
    rb"|failed call to cuInit.*\(303\)|^=== Source Location Trace|/cuda_status\.cc:\d+$|^$"
)


def sieve_stderr() -> None:
    """For the rest of the process. `sys.stderr` stays on the terminal, so progress bars work."""
    command = [sys.executable, "-I", "-S", __file__]
    sieve = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=2, start_new_session=True)
    assert sieve.stdin
    terminal = os.dup(2)
    sys.stderr = os.fdopen(terminal, "w", 1, sys.stderr.encoding, sys.stderr.errors, closefd=False)
    with sieve.stdin as pipe:
        os.dup2(pipe.fileno(), 2)

    @atexit.register
    def drain() -> None:
        os.dup2(terminal, 2)
        with suppress(subprocess.TimeoutExpired):  # a port's child process may hold the pipe
            sieve.wait(1)


if __name__ == "__main__":
    for line in sys.stdin.buffer:
        if not CHATTER.search(line):
            os.write(1, line)
