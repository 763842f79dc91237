"""Running a compiler at low priority, in such a way that it cannot outlive this process."""

import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from fuse.base.errors import CompileError

if TYPE_CHECKING:  # a process that finds its kernels on disk is spared these imports
    import subprocess

NICENESS = 10  # about a tenth of a core that is wanted for anything else
TIME_LIMIT = 120.0  # seconds
AWAITED_LIMIT = 600.0  # for a compile that the program cannot do without

# A shell runs the compiler and prints its status. When it is sent a line, it ends its whole process
# group. If its input closes instead, Python has died, and it also removes the compiler's folder.
_SUPERVISOR = """
folder=$1; shift
{ TMPDIR=$folder "$@" > "$folder/log" 2>&1; echo $?; } &
read -r line; orphaned=$?
trap '' TERM; kill 0; wait
[ $orphaned = 0 ] || command -p rm -rf "$folder"
kill -KILL 0
"""


class CancelledError(Exception):
    pass


class HungError(CompileError):
    def __init__(self, command: Sequence[str], seconds: float) -> None:
        super().__init__(
            f"{command[0]} had not finished after {seconds:g} s. Set CXX to another compiler."
        )


class Supervisor:
    """Runs one thread's compilers. Any thread may cancel them."""

    def __init__(self) -> None:
        self.cancelled = False
        self._shell: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def run(self, command: Sequence[str], folder: str) -> tuple[int, bytes]:
        """The status and the log of a command that keeps its files in `folder`."""
        import selectors
        import subprocess

        with self._lock:
            if self.cancelled:
                raise CancelledError
            shell = self._shell = subprocess.Popen(
                ["/bin/sh", "-c", _SUPERVISOR, "fuse-compile", folder, *command],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                process_group=0,  # which also keeps Ctrl-C away from it
            )
        assert shell.stdout
        with shell, selectors.DefaultSelector() as selector:
            try:
                with suppress(OSError):
                    niceness = os.getpriority(os.PRIO_PROCESS, 0) + NICENESS
                    os.setpriority(os.PRIO_PGRP, shell.pid, niceness)
                selector.register(shell.stdout, selectors.EVENT_READ)
                if not selector.select(TIME_LIMIT):
                    raise HungError(command, TIME_LIMIT)
                status = shell.stdout.read(16)
            finally:
                self._dismiss()
        if self.cancelled:
            raise CancelledError
        return int(status or -1), Path(folder, "log").read_bytes()

    def cancel(self) -> None:
        self.cancelled = True
        self._dismiss()

    def _dismiss(self) -> None:
        with self._lock, suppress(OSError):
            shell, self._shell = self._shell, None
            if shell and shell.stdin:
                shell.stdin.write(b"\n")


class _Thread(threading.local):
    supervisor: Supervisor | None = None


this_thread = _Thread()


def run(command: Sequence[str], folder: str) -> tuple[int, bytes]:
    """A compiler's status and log. A thread that has no supervisor runs it at full priority."""
    import subprocess

    if this_thread.supervisor:
        return this_thread.supervisor.run(command, folder)
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=AWAITED_LIMIT
        )
    except subprocess.TimeoutExpired:
        raise HungError(command, AWAITED_LIMIT) from None
    return done.returncode, done.stderr or done.stdout
