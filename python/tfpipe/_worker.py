"""A worker process of `in_processes`. It takes the number of a slot from a pipe, and does the job there."""

import faulthandler
import gc
import os
import pickle
import signal
import sys
import traceback
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from . import _native, _turns
from ._caller import Caller, Job, Turn
from ._slot import PROGRESS, WORKER, Slot
from ._survey import Survey
from ._wrapping import WorkerError, Wrapped

# The bytes of a slot's number. A pipe keeps so short a write in one piece.
NUMBER_BYTES = 2
IMMUTABLE = (int, float, bool, str, bytes, type(None))


class Reply(NamedTuple):
    # Each is immutable, or else packed.
    outcomes: list[Any]
    has_drawn: bool


def serve(
    number: int, parent: int, wrapped: Wrapped, is_source: bool, requests: Connection, slots: list[Slot], stack: Slot
) -> None:
    """`stack` is where this process writes its Python stack if it crashes, or is asked for it by SIGUSR1."""
    _native.exit_with_parent(parent)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C means.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    faulthandler.enable(stack.descriptor, all_threads=False)
    faulthandler.register(signal.SIGUSR1, stack.descriptor, all_threads=False)
    gc.freeze()  # A collection would copy every page that is shared with the parent.
    _use_one_thread()
    _turns.lend()  # Nothing else here wants the generators.
    caller = None
    while request := os.read(requests.fileno(), NUMBER_BYTES):
        slot = slots[int.from_bytes(request)]
        slot.header[WORKER] = number
        try:
            caller = caller or _caller(wrapped, is_source)
            slot.send(_reply(caller, slot))
        except Exception as error:
            step = "build its class" if caller is None else "do its job"
            slot.send(WorkerError(f"a worker could not {step}:\n{''.join(traceback.format_exception(error)).rstrip()}"))
        slot.done.release()


def _use_one_thread() -> None:
    """There is a worker for each core, and the threads of a parent's pools don't survive a fork."""
    os.environ.update(OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    if opencv := sys.modules.get("cv2"):
        opencv.setNumThreads(0)


def _caller(wrapped: Wrapped, is_source: bool) -> Caller:
    target = wrapped.target
    if wrapped.built_class:
        turn = Turn(())
        try:
            turn.generators().seed(0)  # A model with random weights must be the same in every worker.
            target = target()
        finally:
            turn.end()
    survey = Survey(target)
    return Caller(target, is_source, survey.may_draw if wrapped.draws is None else wrapped.draws, survey.generators)


def _reply(caller: Caller, slot: Slot) -> Reply:
    job: Job | None = slot.unpack(slot.receive(), copies=True)
    if job is None:
        return Reply([len(caller.target)], has_drawn=False)
    outcomes = []
    header = slot.header
    for done, outcome in enumerate(caller.outcomes(job), start=1):
        outcomes.append(outcome if type(outcome) in IMMUTABLE else _packed(outcome, slot))
        header[PROGRESS] = done
    return Reply(outcomes, caller.has_drawn)


def _packed(outcome: Any, slot: Slot) -> Any:
    if isinstance(outcome, Exception):
        return slot.pack(_portable(outcome))
    try:
        return slot.pack(outcome)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        return slot.pack(TypeError(f"its result can't leave the worker, since it can't be pickled: {error}"))


def _portable(error: Exception) -> Exception:
    """`error` with its traceback as a note. One that doesn't survive pickling becomes its nearest built-in kind."""
    note = "In a worker process:\n" + "".join(traceback.format_tb(error.__traceback__)).rstrip()
    try:
        copy: Exception = pickle.loads(pickle.dumps(error))
    except Exception:
        kind: Any = next(base for base in type(error).__mro__ if base.__module__ == "builtins")
        copy = kind.__new__(kind)
        copy.args = (f"{type(error).__name__}: {error}",)
    copy.add_note(note)
    return copy
