"""Every check, on every take of a data set."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ...errors import UserError
from ...formats.manifest import Entry, Manifest, read_manifest, subjects_in_two_groups
from ...formats.poses import poses_at
from ...layout import AMP_LAYOUT
from ..parallel import for_each
from ..sources import Sources, open_sources
from ..sync.alignment import Alignment, align, usable_audio
from ..sync.clock import Clock, NotSynchronised
from ..sync.listening import listen
from .motion import motion_faults
from .signal import level_faults, probe_faults


@dataclass
class Report:
    """Each line begins with the take that it is about."""

    notes: list[str] = field(default_factory=list)  # what was measured or inferred
    findings: list[str] = field(default_factory=list)  # what would harm training
    errors: list[str] = field(default_factory=list)  # files that cannot be read
    takes: list[Entry] = field(default_factory=list)  # with the subjects that their files name
    seconds: float = 0.0  # that training would use


def check_dataset(folder: Path, *, progress: bool = True) -> Report:
    """Read all that `folder/manifest.toml` lists, and write nothing."""
    manifest = read_manifest(folder)
    reports = for_each(
        lambda entry: _check_take(folder, manifest, entry),
        manifest.takes,
        label="Checking",
        progress=progress,
    )
    whole = Report(seconds=sum(report.seconds for report in reports))
    for entry, report in zip(manifest.takes, reports, strict=True):
        whole.takes += report.takes
        whole.notes += [f"{entry.name}: {line}" for line in report.notes]
        whole.findings += [f"{entry.name}: {line}" for line in report.findings]
        whole.errors += [f"{entry.name}: {line}" for line in report.errors]
    whole.findings += subjects_in_two_groups(whole.takes)
    if len({entry.group for entry in manifest.takes}) < 2:
        whole.notes.append("There is one group: enough to evaluate on, but training needs two.")
    return whole


def _check_take(folder: Path, manifest: Manifest, entry: Entry) -> Report:
    report = Report(takes=[entry])
    try:
        take = open_sources(folder, manifest, entry, AMP_LAYOUT)
        report.takes, report.notes = [replace(entry, subjects=_subjects(take))], take.notes
        if take.audio.recorded_rate < take.audio.sample_rate:
            report.findings.append(
                f"recorded at {take.audio.recorded_rate} Hz, which cuts off the top of the sweep"
            )
        heard = listen(take.audio)
        try:
            alignment = align(take, heard)
            report.notes += [alignment.note] if alignment.note else []
            report.seconds = alignment.stop - alignment.start
            used = alignment.clock.to_capture(np.array([alignment.start, alignment.stop]))
        except NotSynchronised as error:  # the rest can still be looked at
            report.findings.append(str(error))
            alignment, used = Alignment(Clock(), *usable_audio(take, heard)), np.array([0, np.inf])
        report.findings += level_faults(take.audio, heard, alignment)
        report.findings += probe_faults(heard, alignment)
        report.findings += _pose_faults(take, *used) if take.captures else []
    except UserError as error:
        report.errors.append(str(error))
    return report


def _pose_faults(take: Sources, start: float, stop: float) -> list[str]:
    """On the cameras' own frames, where interpolation has not blurred a fault."""
    fps = max(capture.fps for capture in take.captures)
    times = np.arange(round(start * fps), round(min(stop, take.seconds) * fps) + 1) / fps
    if len(times) < 2:
        return []
    names = [
        name
        for file, capture in zip(take.entry.poses, take.captures, strict=True)
        for name in capture.people
        or [f"person {n + 1} of {Path(file).name}" for n in range(capture.poses.shape[1])]
    ]
    return list(motion_faults(poses_at(take.captures, times[:-1] + 0.5 / fps), names, times))


def _subjects(take: Sources) -> tuple[str, ...]:
    """The manifest's, or else the skeletons' names unless those are Motive's defaults."""
    names = (name for capture in take.captures for name in capture.people)
    return take.entry.subjects or tuple(
        name for name in names if not re.fullmatch(r"(skeleton)?[\s_\d]*", name, re.I)
    )
