"""The checks that every data set passes, for `soundmhpe check` and `open_dataset` alike."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import UserError
from ..formats.manifest import ACCEPTABLE, Entry, read_manifest
from ..formats.poses import poses_at
from ..layout import AMP_LAYOUT
from . import fingerprints
from .agreement import Agreement, pooled
from .alignment import Alignment, align, usable_audio
from .audio_events import AudioEvents, find_events
from .audio_faults import audio_faults
from .clock import Clock, NotSynchronised
from .findings import Finding
from .parallel import for_each
from .periods import measure_periods
from .pose_faults import pose_faults
from .sources import Sources, open_sources

SAME_LENGTH = 0.02  # as a share, of "aligned" audio and poses; 24 and 25 fps differ by twice that


class Verdict(NamedTuple):
    """On one take's files. It depends on none of the labels, such as `group` and `accept`."""

    alignment: Alignment
    findings: Sequence[Finding]
    notes: Sequence[str]  # what was measured or inferred
    people: Sequence[str]  # as the files name them, if they do
    fingerprints: Sequence[str]


@dataclass
class Report:
    """Each line begins with the take that it is about."""

    notes: list[str] = field(default_factory=list)
    blemishes: list[str] = field(default_factory=list)  # which are left out
    faults: list[str] = field(default_factory=list)  # which stop a run
    errors: list[str] = field(default_factory=list)  # files that cannot be read
    takes: int = 0
    seconds: float = 0.0  # from the start to the stop of each take


def check_dataset(folder: Path, *, progress: bool = True) -> Report:
    """Read all that `folder/manifest.toml` lists, and write nothing."""
    manifest = read_manifest(folder)

    def check(entry: Entry) -> Verdict | str:
        try:
            return check_take(open_sources(folder, manifest, entry, AMP_LAYOUT))
        except UserError as error:
            return f"{entry.name}: {error}"

    outcomes = for_each(check, manifest.takes, label="Checking", progress=progress)
    pairs = zip(manifest.takes, outcomes, strict=True)
    report = review([(entry, verdict) for entry, verdict in pairs if isinstance(verdict, Verdict)])
    report.errors = [error for error in outcomes if isinstance(error, str)]
    if len({entry.group for entry in manifest.takes}) < 2:
        report.notes.append("There is one group: enough to evaluate on, but training needs two.")
    return report


def check_take(take: Sources) -> Verdict:
    audio, periods = take.audio, measure_periods(take.audio)
    events = AudioEvents() if take.is_aligned else find_events(audio)
    try:
        alignment = align(take, periods, events)
        findings = [*_length(take, alignment.agreement), *_pairing(alignment.agreement)]
        used = alignment.clock.to_capture(np.array([alignment.start, alignment.stop]))
    except NotSynchronised as error:  # the rest can still be looked at
        alignment, used = Alignment(Clock(), *usable_audio(take, events)), np.array([0, np.inf])
        findings = [Finding("sync", str(error))]
    findings += audio_faults(periods, alignment.start, alignment.stop, events.claps)
    notes = [*take.notes, *filter(None, [alignment.note])]
    if audio.recorded_rate < audio.sample_rate:
        notes.append(f"recorded at {audio.recorded_rate} Hz, which cuts off the top of the sweep")

    marks, people = fingerprints.of_audio(audio), take.people
    for capture in take.captures:
        marks += fingerprints.of_people(capture.poses)
    notes += [f"{person.label} is absent throughout" for person in people if not person.is_seen]
    if people:  # on the cameras' own frames, where interpolation has not blurred a fault
        fps, labels = max(one.fps for one in take.captures), [person.label for person in people]
        times = np.arange(round(used[0] * fps), round(min(used[1], take.seconds) * fps) + 1) / fps
        if len(times) > 1:
            poses = poses_at(take.captures, times[:-1] + 0.5 / fps)
            findings += pose_faults(poses, take.layout.skeleton, labels, times, alignment.clock)
    names = [person.name for person in people if person.is_seen]
    return Verdict(alignment, findings, notes, names, marks)


def review(takes: Sequence[tuple[Entry, Verdict]]) -> Report:
    """The verdicts and what lies between takes, less what the manifest accepts."""
    report = Report(takes=len(takes))
    findings = [(entry, finding) for entry, verdict in takes for finding in verdict.findings]
    for entry, finding in (*findings, *_shared_by_groups(takes), *_pairing_of_short(takes)):
        line = f"{entry.name}: {finding.text}"
        if finding.kind in entry.accept:
            report.notes.append(f"{entry.name}: {finding.kind} is accepted")
        elif not finding.is_fault:
            report.blemishes.append(line)
        elif finding.kind in ACCEPTABLE:
            report.faults.append(f'{line}. To use it as it is, write accept = "{finding.kind}"')
        else:
            report.faults.append(line)
    for entry, verdict in takes:
        report.notes += [f"{entry.name}: {note}" for note in verdict.notes]
        report.seconds += max(verdict.alignment.stop - verdict.alignment.start, 0)
    return report


def _length(take: Sources, agreement: Agreement) -> Iterator[Finding]:
    """The recorder may run on after the cameras, if the sound shows that the rate is right."""
    if not (take.is_aligned and take.captures):
        return
    audio, frame = min([take.audio.seconds, *take.entry.trim[1:]]), 1 / take.layout.fps
    audio_is_short = not take.entry.trim and audio < take.seconds - frame
    poses_are_short = take.seconds < (1 - SAME_LENGTH) * audio - frame and not agreement.confirms
    if audio_is_short or poses_are_short:
        yield Finding(
            "length",
            f'its "aligned" poses last {take.seconds:.2f} s, but its audio {audio:.2f} s. Is `fps` '
            "right, and is no part missing? If one only stopped early, `trim` the take",
        )


def _pairing(agreement: Agreement, where: str = "") -> Iterator[Finding]:
    if agreement.refutes:
        yield Finding(
            "pairing",
            f"the sound does not change when the poses move{where} (a correlation of "
            f"{agreement.correlation:.2f}, and {agreement.needed:.2f} is needed). Are audio and "
            "poses of one take, and are `sync`, `offset` and `fps` right? If not, correct them",
        )


def _pairing_of_short(takes: Sequence[tuple[Entry, Verdict]]) -> Iterator[tuple[Entry, Finding]]:
    """Takes that are each too short to tell can tell together."""
    measured = [(e, v.alignment.agreement) for e, v in takes if "pairing" not in e.accept]
    short = [(entry, one) for entry, one in measured if one.periods and not one.is_known]
    where = f", in this and the other short takes, {len(short):,} in all"
    for finding in _pairing(pooled(one for _, one in short), where):
        yield short[0][0], finding


def _shared_by_groups(takes: Sequence[tuple[Entry, Verdict]]) -> Iterator[tuple[Entry, Finding]]:
    """A subject or a recording in two groups. With one of those, a test group is not unseen."""
    subjects: dict[str, Entry] = {}
    recordings: dict[str, Entry] = {}
    for entry, verdict in takes:
        named = [n for n in verdict.people if not re.fullmatch(r"(skeleton)?[\s_\d]*", n, re.I)]
        for name in entry.subjects or named:
            first = subjects.setdefault(unicodedata.normalize("NFKC", name).casefold(), entry)
            if first.group != entry.group:
                text = (
                    f"subject {name!r} is in its group {entry.group!r}, and in {first.group!r} in "
                    f"{first.name}. Takes that share a subject must share a group. If these are "
                    "two people, name them apart under `subjects`"
                )
                yield entry, Finding("subject", text)
        firsts = [recordings.setdefault(mark, entry) for mark in verdict.fingerprints]
        for first in [first for first in firsts if first.group != entry.group][:1]:
            text = f"it has the same audio or poses as {first.name} of group {first.group!r}"
            yield entry, Finding("copy", f"{text}. Remove one, or give both one group")
