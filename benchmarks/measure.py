"""Measuring a row: find the peer's best modes, check them, then race them against us."""

import sys
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

import numpy as np
from contender import LIBROSA, OURS, PYTORCH, Contender, Failure, disagreement, race
from report import Line
from rows import BEST, Row
from workload import PLAIN, Mode, Workload

TOLERANCE = {"float32": 1e-4, "bf16": 5e-2}
HEAT_ROUNDS = 3


@dataclass
class Bench:
    words: Collection[str]  # the modes that may be tried
    rounds: int
    winners: dict[tuple[str, Workload, str], Mode] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    def measure(self, row: Row) -> list[Line]:
        print(row.title, file=sys.stderr)
        try:
            with ExitStack() as processes:
                return [self.memory(row)] if row.job == "memory" else [*self.times(row, processes)]
        except Failure as failure:
            self.failures.append(f"{row.title}: {failure}")
            return []

    def times(self, row: Row, processes: ExitStack) -> Iterator[Line]:
        workload = replace(row.workload, device=row.our_device or row.workload.device)
        ours = processes.enter_context(Contender(OURS, row.job, workload, PLAIN))
        peers = self.best_modes(row, ours, processes)
        if row.job == "log_mel" and workload.device == "cpu":
            peers["librosa"] = processes.enter_context(checked(LIBROSA, row, ours, PLAIN))
        times = race([ours, *peers.values()], self.rounds)
        for label, peer in peers.items():
            medians = (float(np.median(times[contender])) for contender in (ours, peer))
            ratios = (times[peer] / times[ours]).tolist()
            yield Line(row.title, label, sorted(peer.mode), "s", *medians, ratios)

    def best_modes(self, row: Row, ours: Contender, processes: ExitStack) -> dict[str, Contender]:
        """A knock-out, which spares the time and the memory of compiling every combination."""
        found: dict[str, Contender] = {}
        for peer in row.peers:
            key = row.job, row.workload, peer.label
            earlier = [c for label, c in found.items() if peer.start in (None, label)]
            mode = self.winners.get(key, earlier[-1].mode if earlier else PLAIN)
            if earlier and mode == earlier[-1].mode:
                best = earlier[-1]
            else:
                best = processes.enter_context(checked(PYTORCH, row, ours, mode))
            untried = [] if key in self.winners else peer.words.split()
            for word in (word for word in untried if word in self.words):
                try:
                    rival = processes.enter_context(checked(PYTORCH, row, ours, best.mode ^ {word}))
                except Failure as failure:
                    self.failures.append(f"{row.title}: {failure}")
                    continue
                heat = race([best, rival], HEAT_ROUNDS)
                best, loser = sorted(heat, key=lambda contender: heat[contender].min())
                print(f"  {best.name} beats {loser.name}", file=sys.stderr)
                if loser not in found.values():
                    loser.shutdown()
            found[peer.label], self.winners[key] = best, best.mode
        return found

    def memory(self, row: Row) -> Line:
        """Against the leaner of eager mode and the fastest, with the default allocator."""

        def peak(library: str, mode: Mode) -> float:
            with Contender(library, "step", row.workload, mode, tune_allocator=False) as contender:
                return contender.ask("peak_bytes")

        fastest = self.winners.get(("step", row.workload, BEST), PLAIN)
        theirs, mode = min((peak(PYTORCH, mode), sorted(mode)) for mode in {fastest, PLAIN})
        ours = peak(OURS, PLAIN)
        return Line(row.title, "PyTorch", mode, "B", ours, theirs, [theirs / ours])


def checked(library: str, row: Row, ours: Contender, mode: Mode) -> Contender:
    """A peer that has given our numbers."""
    peer = Contender(library, row.job, row.workload, mode)
    error = disagreement(peer.results, ours.results)
    if not error <= TOLERANCE[row.workload.precision]:  # written so that NaN fails
        peer.shutdown()
        raise Failure(f"{peer.name} differs from us by {error:.2g}")
    return peer
