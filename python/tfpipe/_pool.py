"""The worker processes of one function or data set, as the pipeline's threads see them."""

import itertools
import multiprocessing
import os
import queue
import reprlib
import signal
import threading
import time
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from ._caller import Job
from ._slot import HEADER_BYTES, PROGRESS, WORKER, Packed, Slot
from ._worker import NUMBER_BYTES, Reply, serve
from ._wrapping import Processes, WorkerError, Wrapped

# While a worker does one job, the next is ready for it.
SLOTS_A_WORKER = 2
POLL_SECONDS = 0.05
NO_WORKER = -1
STACK_LINES = 6


class Pool:
    """After a failure it is of no more use. Its processes end with it, and with this process."""

    def __init__(self, wrapped: Wrapped, processes: Processes, workers: int, is_source: bool) -> None:
        context: Any = multiprocessing.get_context(processes.start_method)
        self.has_drawn = False
        self._timeout = processes.timeout
        self._owner = os.getpid()
        self._failure: str | None = None
        self._failing = threading.Lock()
        self._slots = [Slot.new(context.Semaphore(0)) for _ in range(SLOTS_A_WORKER * workers)]
        # Those that are under way.
        self._jobs: dict[Slot, Job | None] = {}
        self._stacks = [Slot.new(None) for _ in range(workers)]
        self._idle: queue.SimpleQueue[int] = queue.SimpleQueue()
        for number in range(len(self._slots)):
            self._idle.put(number)
        # This end stays open here too, so that a request to dead workers raises no SIGPIPE.
        self._reading_end, self._requests = context.Pipe(duplex=False)
        self._workers: list[Any] = []
        self._stop = weakref.finalize(self, _stop, self._workers, self._owner)
        for number, stack in enumerate(self._stacks):
            os.lseek(stack.descriptor, HEADER_BYTES, os.SEEK_SET)
            arguments = (number, self._owner, wrapped, is_source, self._reading_end, self._slots, stack)
            self._start(context.Process(target=serve, args=arguments, name="tfpipe worker", daemon=True))

    def _start(self, worker: Any) -> None:
        """`multiprocessing` lets no daemon have children, lest they outlive it. These end with their parent."""
        own = multiprocessing.current_process()
        was_daemon = own.daemon
        own.daemon = False
        try:
            worker.start()
        finally:
            own.daemon = was_daemon
        self._workers.append(worker)

    @property
    def is_usable(self) -> bool:
        return self._owner == os.getpid() and self._failure is None

    @property
    def threads(self) -> int:
        """How many it takes to keep the workers busy."""
        return len(self._slots)

    def outcomes(self, job: Job | None) -> Iterator[Any]:
        """As `Caller.outcomes`, but each lasts only until the last has been taken. With no job, it gives the length."""
        number = self._idle.get()
        slot = self._slots[number]
        try:
            reply = self._exchange(number, job)
            self.has_drawn |= reply.has_drawn
            for outcome in reply.outcomes:
                yield slot.unpack(outcome, copies=False) if type(outcome) is Packed else outcome
        finally:
            self._idle.put(number)

    def _exchange(self, number: int, job: Job | None) -> Reply:
        slot = self._slots[number]
        if self._failure:
            raise WorkerError(self._failure)
        slot.header[WORKER] = NO_WORKER
        slot.header[PROGRESS] = 0
        slot.send(slot.pack(job))
        os.write(self._requests.fileno(), number.to_bytes(NUMBER_BYTES))
        self._jobs[slot] = job
        self._wait(slot, job)
        del self._jobs[slot]
        reply: Reply | WorkerError = slot.receive()
        if isinstance(reply, WorkerError):
            raise reply
        return reply

    def _wait(self, slot: Slot, job: Job | None) -> None:
        """It counts its own polls and not the clock, so that a job which is suspended as a whole doesn't time out."""
        progress = 0
        stalled = 0.0
        while not slot.done.acquire(timeout=POLL_SECONDS):
            own = slot.header[WORKER]
            is_stalled = own != NO_WORKER and slot.header[PROGRESS] == progress
            stalled = stalled + POLL_SECONDS if is_stalled else 0
            progress = slot.header[PROGRESS]
            with self._failing:
                self._failure = self._failure or self._find_failure(slot, job, stalled)
                if self._failure:
                    self._stop()
                    raise WorkerError(self._failure)

    def _find_failure(self, slot: Slot, job: Job | None, stalled: float) -> str | None:
        own = slot.header[WORKER]
        if self._timeout is not None and stalled > self._timeout:
            os.kill(self._workers[own].pid, signal.SIGUSR1)
            time.sleep(4 * POLL_SECONDS)
            return (
                f"a worker process hangs: a call{_on_what(slot, job)} has taken over {self._timeout:g} s"
                f"{self._stack(own)}\nIf it needs that long, pass a larger `timeout=` to `in_processes`."
            )
        for number, worker in enumerate(self._workers):
            if (code := worker.exitcode) is not None:
                jobs = (_on_what(*work) for work in list(self._jobs.items()) if work[0].header[WORKER] == number)
                return f"a worker process died{next(jobs, '')}: {_cause_of_death(code)}{self._stack(number)}"
        return None

    def _stack(self, worker: int) -> str:
        written = os.pread(self._stacks[worker].descriptor, 1 << 16, HEADER_BYTES).decode(errors="replace")
        frames = [line.strip() for line in written.splitlines() if line.lstrip().startswith("File ")]
        users = itertools.takewhile(lambda frame: os.path.dirname(__file__) not in frame, frames)
        return "".join(f"\n  at {frame}" for frame in itertools.islice(users, STACK_LINES))


def _on_what(slot: Slot, job: Job | None) -> str:
    """A job fails as a whole, so the element that the error is placed at may be an earlier one."""
    arguments = next(itertools.islice(job.arguments(), slot.header[PROGRESS], None), ()) if job else ()
    shown = [reprlib.repr(one.item() if isinstance(one, np.generic) else one) for one in arguments]
    return f" on {', '.join(shown)}" if shown else ""


def _cause_of_death(code: int) -> str:
    if code >= 0:
        return f"it exited with code {code}"
    hint = ", as when memory runs out; try fewer `workers=`" if -code == signal.SIGKILL else ""
    return f"it was ended by signal {-code} ({signal.strsignal(-code)}){hint}"


def _stop(workers: list[Any], owner: int) -> None:
    if os.getpid() == owner:
        for worker in workers:
            worker.kill()
        for worker in workers:
            worker.join()
