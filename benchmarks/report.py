"""The table, and the machine that it was measured on."""

import platform
import re
import subprocess
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_info

PACKAGES = re.compile(r"numpy|scipy|numba|torch|triton|librosa|cupy.*|nvmath.*|nvidia-cublas.*")


class Line(NamedTuple):
    title: str
    peer: str
    mode: Sequence[str]
    unit: str  # "s" or "B"
    ours: float
    theirs: float
    ratios: Sequence[float]  # theirs over ours, in each round

    def cells(self) -> list[str]:
        factor, unit = (1e3, "ms") if self.unit == "s" else (2**-20, "MiB")
        low, ratio, high = np.quantile(self.ratios, [0.25, 0.5, 0.75])
        return [
            self.title,
            f"{self.peer} ({', '.join(self.mode)})" if self.mode else self.peer,
            *(f"{factor * value:,.4g} {unit}" for value in (self.ours, self.theirs)),
            f"**{ratio:.2f}×** ({low:.2f}–{high:.2f})",
        ]


def markdown(lines: Sequence[Line], notes: Mapping[str, str], failures: Sequence[str]) -> str:
    header = ["", "Peer", "Ours", "Theirs", "Theirs over ours"]
    return "\n".join(
        [
            *(f"| {' | '.join(row)} |" for row in (header, ["---"] * 5, *map(Line.cells, lines))),
            "\nMedians of interleaved rounds; each ratio's quartiles are in brackets.\n",
            *(f"- {name}: {note}" for name, note in notes.items()),
            *(f"- FAILED: {failure}" for failure in failures),
        ]
    )


def machine(device: str, threads: int) -> dict[str, str]:
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    facts = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)", text, re.MULTILINE))
    name = facts.pop("model name", platform.processor())
    versions = sorted(
        {f"{d.name} {d.version}" for d in metadata.distributions() if PACKAGES.fullmatch(d.name)}
    )
    notes = {
        "CPU": ", ".join([name, *map(" ".join, facts.items()), f"{threads} threads"]),
        "Software": ", ".join([f"Python {platform.python_version()}", *versions]),
        "BLAS kernels": ", ".join({str(pool.get("architecture")) for pool in threadpool_info()}),
    }
    if device == "gpu":
        query = ["nvidia-smi", "--query-gpu=name,memory.total,driver_version", "--format=csv"]
        notes["GPU, memory, driver"] = subprocess.check_output(query, text=True).splitlines()[1]
    return notes
