"""Compiling while the program goes on. Threads exist only while there is something to compile."""

import atexit
import os
import threading
import time
import warnings
from collections import deque
from contextlib import suppress
from functools import cache

from . import history, modules, process
from .cores import usable_cores
from .library import Library

MAX_THREADS = 4
STOP_SECONDS = 2.0  # the longest that an exit or a fork waits for the threads to end


@cache
def _most_threads() -> int:
    return min(max(1, usable_cores() // 2), MAX_THREADS)


class Job:
    def __init__(self, module: modules.Module, record: history.Record, effort: float) -> None:
        self.module, self.record, self.effort = module, record, effort
        self.library: Library | None = None
        self.failed = False
        self.done = threading.Event()


class _Queue:
    def __init__(self) -> None:
        self.jobs: dict[object, Job] = {}  # by their modules' keys, until they succeed
        self.waiting: deque[Job] = deque()
        self.closed = False  # Python is exiting, or the compiler hangs
        self._failure = ""
        self._reported = False
        self._threads: dict[threading.Thread, process.Supervisor] = {}
        self._lock = threading.RLock()  # a signal handler may come here too

    def submit(self, module: modules.Module, record: history.Record, effort: float = 0) -> Job:
        """`effort` is a kernel's, as `history` counts it. Kernels go before shared libraries."""
        with self._lock:
            if (job := self.jobs.get(module.key)) is None:
                job = self.jobs[module.key] = Job(module, record, effort)
                if self.closed:
                    self._fail(job)
                else:
                    kernels = sum(not other.module.shared for other in self.waiting)
                    self.waiting.insert(len(self.waiting) if module.shared else kernels, job)
        self.resume()
        return job

    def resume(self) -> None:
        """See that what is waiting has threads, as after a fork it has not."""
        if not self.waiting:
            return
        with self._lock:
            self._threads = {t: each for t, each in self._threads.items() if t.is_alive()}
            if self.closed or len(self._threads) >= _most_threads():
                return
            supervisor = process.Supervisor()
            thread = threading.Thread(
                target=self._work, args=[supervisor], name="fuse compiler", daemon=True
            )
            self._threads[thread] = supervisor
            try:
                thread.start()
            except RuntimeError:  # Python is shutting down, or the system has no thread to spare
                del self._threads[thread]
                self._close()

    def wait(self) -> None:
        while pending := [job for job in list(self.jobs.values()) if not job.done.is_set()]:
            self.resume()
            pending[0].done.wait(0.1)
        self.report()

    def report(self) -> None:
        """Warn of the first failure, on a thread of the program's own."""
        if self._failure and not self._reported:
            self._reported = True
            warnings.warn(
                "A compile in the background failed. Results are not affected, but they come "
                f"more slowly than they could. {self._failure}",
                RuntimeWarning,
                stacklevel=2,
            )

    def _work(self, supervisor: process.Supervisor) -> None:
        process.this_thread.supervisor = supervisor
        while True:
            with self._lock:
                if supervisor.cancelled or not self.waiting:
                    self._threads.pop(threading.current_thread(), None)
                    return
                job = self.waiting.popleft()
            start = time.perf_counter()
            try:
                (job.library,) = modules.load([job.module])
            except Exception as error:
                self._set_back(job, error, supervisor.cancelled)
                continue
            job.record.abandoned = 0
            if job.effort:
                history.note_compile(job.effort, time.perf_counter() - start)
            self.jobs.pop(job.module.key, None)
            job.done.set()

    def _set_back(self, job: Job, error: Exception, cancelled: bool) -> None:
        with self._lock:
            if cancelled:
                self.waiting.appendleft(job)
                return
            self._failure = self._failure or str(error)
            self._fail(job)
            if isinstance(error, process.HungError):
                self._close()

    def _fail(self, job: Job) -> None:
        job.failed, job.record.abandoned = True, 0
        job.done.set()

    def _close(self) -> None:
        self.closed = True
        while self.waiting:
            self._fail(self.waiting.pop())

    def stop(self) -> None:
        """End the threads and their compilers. What they were at waits for `resume`."""
        with self._lock:
            threads = dict(self._threads)
        for supervisor in threads.values():
            supervisor.cancel()
        deadline = time.monotonic() + STOP_SECONDS
        for thread in threads:
            with suppress(RuntimeError):  # it was never started
                thread.join(max(deadline - time.monotonic(), 0))
        if threads:
            time.sleep(0.001)  # a thread that has been joined has a few steps left to take

    def after_fork(self) -> None:
        """The parent goes on with its jobs. A child takes up only those that it finds hot."""
        self._lock, self._threads = threading.RLock(), {}
        self.jobs = {key: job for key, job in self.jobs.items() if job.failed}
        self.waiting.clear()

    def at_exit(self) -> None:
        self.closed = True
        self.stop()
        for job in list(self.jobs.values()):
            job.record.abandoned += not job.done.is_set()
        history.save()
        self._close()
        self.report()


queue = _Queue()
os.register_at_fork(before=queue.stop, after_in_child=queue.after_fork)
atexit.register(queue.at_exit)
