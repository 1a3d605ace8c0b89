"""How a job's stages and units are run: on threads, or on a Dask cluster.

Direct runs, Prefect and Dask differ in nothing else.
"""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from operator import call
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from drnflow.errors import DrnflowError, InputError, option
from drnflow.models.torch_thread import one_torch_thread
from drnflow.version import __version__

_WORKER_WAIT_SECONDS = 60

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Output = TypeVar("Output")

THREADS = min(os.cpu_count() or 1, 4)  # the interpreter's lock leaves little to gain from more


class Executor:
    """Runs everything in this process."""

    def stage(self, name: str, work: Callable[[], Output]) -> Output:
        """Do one step of a job. In a flow, it is a task of that name."""
        return work()

    def map(
        self,
        function: Callable[[Shared, Item], Output],
        shared: Shared,
        items: Sequence[Item],
        names: Sequence[str],
        threads: int = THREADS,
    ) -> Iterator[Output]:
        """`function(shared, item)` for each item, in order, each as a stage with its name.

        The function must be pure.
        """
        stages = [
            partial(self.stage, name, partial(function, shared, item))
            for name, item in zip(names, items, strict=True)
        ]
        return map_on_threads(call, stages, threads)


def map_on_threads(
    function: Callable[[Item], Output], items: Sequence[Item], threads: int = THREADS
) -> Iterator[Output]:
    """In order. Work keeps only one item ahead of the threads, so results do not pile up."""
    with single_threaded_libraries():
        if threads == 1:
            yield from map(function, items)
            return
        pool, running = ThreadPoolExecutor(threads), deque[Future[Output]]()
        try:
            for item in items:
                # The context tells Prefect which flow run a thread works for.
                running.append(pool.submit(copy_context().run, function, item))
                if len(running) > threads:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def single_threaded_libraries() -> Iterator[None]:
    """The matrices are too small to share out, and one thread rounds alike on every machine."""
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1, user_api="blas"))
        if sys.modules.get("torch"):
            stack.enter_context(one_torch_thread())
        yield


@dataclass(frozen=True)
class ClusterExecutor(Executor):
    """Runs units on an existing Dask cluster. Workers get and give arrays, and share no disk."""

    client: Any
    local: Executor

    def stage(self, name: str, work: Callable[[], Output]) -> Output:
        return self.local.stage(name, work)

    def map(
        self,
        function: Callable[[Shared, Item], Output],
        shared: Shared,
        items: Sequence[Item],
        names: Sequence[str],
        threads: int = 1,
    ) -> Iterator[Output]:
        # As a task and not scattered, so that the scheduler can send it again after a worker dies.
        common = self.client.submit(_arrive, _Parcel(shared), __version__, pure=False)
        futures = deque(
            self.client.submit(_call, function, common, _Parcel(item), pure=False) for item in items
        )
        for name in names:
            yield self.stage(name, futures.popleft().result)


@dataclass(frozen=True)
class _Parcel:
    """Keeps Dask from looking inside a value for tasks."""

    content: Any


def _arrive(parcel: _Parcel, version: str) -> _Parcel:
    if version != __version__:
        raise DrnflowError(
            f"A Dask worker has drnflow {__version__}, and this run {version}. Install one version."
        )
    return parcel


def _call(function: Callable[[Any, Any], Output], shared: _Parcel, item: _Parcel) -> Output:
    return function(shared.content, item.content)


@contextmanager
def cluster_executor(address: str, local: Executor) -> Iterator[Executor]:
    try:
        import dask
        from prefect_dask.task_runners import DaskTaskRunner
    except ImportError:
        raise InputError(
            f"{option('dask')} needs an extra: in the checkout, run pip install '.[dask]'."
        ) from None

    with ExitStack() as stack:
        quiet = {"distributed.admin.large-graph-warning-threshold": "4GB"}
        stack.enter_context(dask.config.set(quiet))
        try:
            runner = DaskTaskRunner(address=address, client_kwargs={"set_as_default": False})
            client = stack.enter_context(runner).client
            client.wait_for_workers(1, timeout=_WORKER_WAIT_SECONDS)
        except (OSError, ValueError) as error:
            raise DrnflowError(
                f"No Dask scheduler with workers answers at {address} ({error}). "
                f"Check {option('dask')}."
            ) from error
        yield ClusterExecutor(client, local)
