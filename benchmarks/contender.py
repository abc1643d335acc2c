"""Contenders in processes of their own, and races between them."""

import math
import os
import pkgutil
import re
import resource
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from workload import Mode, Side, Workload

from soundmhpe.autograd import Array

sys.path.append(str(Path(__file__).resolve().parents[1] / "examples"))  # for the PyTorch port
OURS, PYTORCH, LIBROSA = "ours:Ours", "torch_peer:PyTorch", "librosa_peer:Librosa"
TURN_SECONDS = 0.2
PAUSE_SECONDS = 0.1  # for the last contender's threads to stop spinning

# For the peers: glibc keeps freed blocks, on huge pages, instead of faulting them in every time.
TUNED_ALLOCATOR = {
    "GLIBC_TUNABLES": "glibc.malloc.mmap_max=0:glibc.malloc.hugetlb=1"
    f":glibc.malloc.trim_threshold={2**40}"
}


class Failure(Exception):
    """A contender crashed, or gave other numbers than ours."""


class Worker:
    """A contender's half in its own process."""

    def start(self, library: str, job: str, workload: Workload, mode: Mode) -> list[list[Array]]:
        """The results of two calls: the second shows a step's update, and a graph's replay."""
        os.dup2(2, 1)  # standard output is for the table
        self.side: Side = pkgutil.resolve_name(library)(workload, mode)
        self.free = self.side.free_gpu_memory() if workload.device == "gpu" else None
        self.job = getattr(self.side, job)()
        return [self._results(), self._results()]

    def seconds(self, calls: int) -> float:
        self.side.wait()
        start = time.perf_counter()
        for _ in range(calls):
            self.job()
        self.side.wait()
        return (time.perf_counter() - start) / calls

    def peak_bytes(self) -> int:
        if self.free is not None:
            return self.free - self.side.free_gpu_memory()
        if sys.platform != "linux":
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        # Here ru_maxrss would start from the parent's size.
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    def _results(self) -> list[Array]:
        arrays = self.job()
        self.side.wait()
        return [self.side.fetch(array) for array in arrays]


_worker = Worker()


def _call(method: str, *arguments: object) -> Any:
    return getattr(_worker, method)(*arguments)


class Contender(ProcessPoolExecutor):
    def __init__(
        self, library: str, job: str, workload: Workload, mode: Mode, tune_allocator: bool = True
    ) -> None:
        super().__init__(1, get_context("spawn"))
        self.mode, self.name = mode, " ".join([library.split(":")[1], *sorted(mode)])
        with patch.dict(os.environ, TUNED_ALLOCATOR if tune_allocator and library != OURS else {}):
            self.results: list[list[Array]] = self.ask("start", library, job, workload, mode)
        self.ask("seconds", 1)  # some compilers record their graphs only on the third call
        self.calls = math.ceil(TURN_SECONDS / self.ask("seconds", 1))

    def ask(self, method: str, *arguments: object) -> Any:
        """Call a method of the `Worker`."""
        try:
            return self.submit(_call, method, *arguments).result()
        except Exception as error:
            self.shutdown()
            raise Failure(f"{self.name} ended with {type(error).__name__}: {error}") from error


def race(contenders: Iterable[Contender], rounds: int) -> dict[Contender, Array]:
    """Seconds a call, in each round. They take turns, so a slow spell of the machine hits all."""
    times: dict[Contender, list[float]] = {contender: [] for contender in contenders}
    for number in range(rounds):
        for contender in reversed(times) if number % 2 else times:
            time.sleep(PAUSE_SECONDS)
            times[contender].append(contender.ask("seconds", contender.calls))
    return {contender: np.array(seconds) for contender, seconds in times.items()}


def disagreement(found: list[list[Array]], expected: list[list[Array]]) -> float:
    """The worst relative error in two contenders' results; NaN if either holds one."""
    errors = [
        np.linalg.norm(a - b) / np.linalg.norm(b) if a.shape == b.shape else math.inf
        for call in zip(found, expected, strict=True)
        for a, b in zip(*call, strict=True)
    ]
    return float(np.max(errors))
