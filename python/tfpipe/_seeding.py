"""The random generators that a function may draw from, and the seed of the call that is under way."""

import pickle
import random
import sys
import threading
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

# An odd number with well-spread bits. Adding it gives each generator a seed of its own.
SEED_STEP = 0x9E3779B97F4A7C15


class _Call(threading.local):
    seed: int | None = None
    is_seed_used = False


current = _Call()


def element_seed() -> int:
    """A seed, below 2**32, for the call that a pipeline is making on this thread.

    It follows from the script's seed, the epoch and the element, so use it for any generator that tfpipe can't reach.
    """
    if current.seed is None:
        raise RuntimeError("`element_seed` can only be called by a function or a data set that a script is calling")
    current.is_seed_used = True
    return current.seed >> 32


class Generator(NamedTuple):
    get_state: Callable[[], Any]
    set_state: Callable[[Any], object]
    seed: Callable[[int], object]


def is_generator(value: object) -> bool:
    """Whether it is one of the kinds that can be seeded from outside."""
    kinds: list[type] = [random.Random]
    if numpy := sys.modules.get("numpy.random"):
        kinds += [numpy.Generator, numpy.RandomState]
    if torch := sys.modules.get("torch"):
        kinds.append(torch.Generator)
    return issubclass(type(value), tuple(kinds)) and not isinstance(value, random.SystemRandom)


def _handle(generator: Any) -> Generator:
    """The modules `random` and `numpy.random` have the methods of their generators."""
    if hasattr(generator, "manual_seed"):
        return Generator(generator.get_state, generator.set_state, generator.manual_seed)
    if hasattr(generator, "getstate"):
        return Generator(generator.getstate, generator.setstate, generator.seed)
    if hasattr(generator, "get_state"):
        return Generator(
            lambda: generator.get_state(legacy=False), generator.set_state, lambda seed: generator.seed(seed >> 32)
        )
    bits = generator.bit_generator

    def set_state(state: Any) -> None:
        bits.state = state

    return Generator(lambda: bits.state, set_state, lambda seed: set_state(type(bits)(seed).state))


class Generators:
    """Those that the code holds, and the shared ones of `random`, NumPy and PyTorch."""

    def __init__(self, held: Iterable[object]) -> None:
        import numpy.random

        torch = getattr(sys.modules.get("torch"), "default_generator", None)
        self._all = [_handle(own) for own in (random, numpy.random, *held)]
        # It comes last, so that the others get the same seeds whether or not PyTorch is loaded.
        self._all += [_handle(torch)] if torch else []
        self._opencv = sys.modules.get("cv2")

    def states(self) -> list[Any]:
        return [generator.get_state() for generator in self._all]

    def restore(self, states: list[Any]) -> None:
        for generator, state in zip(self._all, states, strict=True):
            generator.set_state(state)

    def seed(self, seed: int) -> None:
        if self._opencv:  # Its generator is this thread's own, so there is nothing to put back.
            self._opencv.setRNGSeed(seed >> 33)
        for generator in self._all:
            generator.seed(seed)
            seed = (seed + SEED_STEP) % 2**64

    def snapshot(self) -> bytes:
        """Equal to an earlier one unless something has been drawn."""
        return pickle.dumps([state.numpy() if hasattr(state, "numpy") else state for state in self.states()])
