"""Running the zoo's own Markov chains, with progress reports and a cost limit."""

import ctypes
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from bayeszoo.inference.core.draws import Draws, SamplerRun
from bayeszoo.inference.core.model import Model
from bayeszoo.inference.numerics.blas import limit_blas_threads
from bayeszoo.inference.utils.progress import MIN_TIMING_SECONDS, check_cost, track_progress

DEFAULT_TUNE = 200
"""Warm-up draws per chain. The specialized samplers need fewer than NUTS."""
PROGRESS_STEP_COUNT = 1000
"""The resolution of the progress bar."""

type ChainFactory = Callable[[np.random.Generator, int], Iterator[Draws]]
"""From `rng` and `tune` to an infinite chain in blocks, whose first `tune` draws are warm-up.

It must not use the exact posterior, against which its draws are checked.
"""


def sample_independent_chains(
    model: Model,
    iterate_chain: ChainFactory,
    lengths: Iterable[int],
    chains: int,
    rng: np.random.Generator,
    tune: int,
    cores: int,
) -> Iterator[SamplerRun]:
    """Implement `Model.sample_chains` by running `chains` copies of `iterate_chain` in threads.

    If the model's graph was modified, the specialized chain no longer targets its posterior, and
    PyMC samples the graph instead.
    """
    if model.graph_changed:
        yield from Model.sample_chains(model, lengths, chains, rng, tune, cores)
        return
    buffers = []
    for chain_rng in rng.spawn(chains):
        transition_rng, derived_rng = chain_rng.spawn(2)
        add_derived_variables = partial(model.add_derived_variables, rng=derived_rng)
        blocks = map(add_derived_variables, iterate_chain(transition_rng, tune))
        buffers.append(_ChainBuffer(blocks))
    for length in lengths:
        _fill_buffers(buffers, tune + length, cores)
        chain_draws = [buffer.get_draws(tune, tune + length) for buffer in buffers]
        yield SamplerRun(
            {name: np.stack([draws[name] for draws in chain_draws]) for name in chain_draws[0]}
        )


def sample_vectorized_chains(
    blocks: Iterator[Draws], lengths: Iterable[int], tune: int
) -> Iterator[SamplerRun]:
    """Implement `Model.sample_chains` from `blocks` with leading axes (draw, chain)."""
    buffer = _ChainBuffer(blocks)
    for length in lengths:
        _fill_buffers([buffer], tune + length, cores=1)
        draws = buffer.get_draws(tune, tune + length)
        yield SamplerRun({name: values.swapaxes(0, 1).copy() for name, values in draws.items()})


def _fill_buffers(buffers: list[_ChainBuffer], length: int, cores: int) -> None:
    """Extend every buffer to at least `length` draws, showing a progress bar."""
    steps = _iterate_progress_steps(buffers, length, cores)
    for _ in track_progress(steps, "Sampling", PROGRESS_STEP_COUNT):
        pass


def _iterate_progress_steps(buffers: list[_ChainBuffer], length: int, cores: int) -> Iterator[None]:
    """Extend the buffers to `length` draws, yielding PROGRESS_STEP_COUNT times on the way."""
    step_count = 0
    start_length = 0
    start_time = None
    with limit_blas_threads(), ThreadPoolExecutor(cores) as pool:  # the kernels release the GIL
        while unfinished := [buffer for buffer in buffers if buffer.length < length]:
            try:
                list((pool.map if cores > 1 else map)(_ChainBuffer.append_block, unfinished))
            except BaseException:
                pool.shutdown(wait=False, cancel_futures=True)
                for buffer in unfinished:
                    buffer.interrupt_thread()
                raise
            current_length = min(length, *(buffer.length for buffer in buffers))
            current_time = time.process_time()
            if start_time is None:  # timing starts after the first block, to exclude compilation
                start_length = current_length
                start_time = current_time
            elapsed_seconds = current_time - start_time
            timed_draws = current_length - start_length
            if elapsed_seconds > MIN_TIMING_SECONDS and timed_draws > 0:
                remaining_seconds = elapsed_seconds * (length - current_length) / timed_draws
                check_cost("sampling", remaining_seconds, "use fewer features, rows or draws")
            while step_count < PROGRESS_STEP_COUNT * current_length // length:
                step_count += 1
                yield


class _ChainBuffer:
    """The blocks of draws that a chain has produced. `length` counts their draws."""

    def __init__(self, source: Iterator[Draws]) -> None:
        self._source = source
        self._blocks: list[Draws] = []
        self._thread_id: int | None = None
        self.length = 0

    def append_block(self) -> None:
        """Advance the chain by one block, and store it."""
        try:
            self._thread_id = threading.get_ident()
            block = next(self._source)
        finally:
            self._thread_id = None
        self._blocks.append(block)
        self.length += len(next(iter(block.values())))

    def interrupt_thread(self) -> None:
        """Raise KeyboardInterrupt in the thread that is running `append_block`, if there is one.

        Python delivers Ctrl-C only to the main thread, and one block can take minutes.
        """
        if thread_id := self._thread_id:
            exception = ctypes.py_object(KeyboardInterrupt)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread_id), exception)

    def get_draws(self, start: int, stop: int) -> Draws:
        """Return the draws with indices in [start, stop)."""
        return {
            name: np.concatenate([block[name] for block in self._blocks])[start:stop]
            for name in self._blocks[0]
        }
