"""A simulated recording day: takes written as a recorder and Motive would write them.

Times are seconds on the cameras' clock. Nothing here uses the readers or their resampler.
"""

import struct
from dataclasses import dataclass

import numpy as np
import scipy.signal
import soundfile
import soxr

from soundmhpe.refimpl.features.probe import start_mark
from soundmhpe.refimpl.simulate import Lab, sound
from soundmhpe.refimpl.simulate.noise import add_noise
from soundmhpe.refimpl.simulate.subjects import SUBJECTS, bodies
from soundmhpe.refimpl.simulate.takes import TakePlan, perform
from soundmhpe.refimpl.skeleton import AMP_SKELETON

RATE, FPS = 48_000, 120
LIMBS = ["Shoulder", "UArm", "FArm", "Hand"], ["Thigh", "Shin", "Foot", "Toe"]
BONES = ["Hip", "Ab", "Chest", "Neck", "Head"] + [
    s + b for limb in LIMBS for s in "LR" for b in limb
]


@dataclass
class Take:
    poses: np.ndarray  # (frames, people, 21, 3) at FPS, from time 0
    late: float  # when the audio begins
    audio: np.ndarray  # AmbiX at RATE, without the sound of the claps
    audio_poses: np.ndarray  # at 20 fps, in step with the audio
    claps: np.ndarray
    sweeping: tuple[float, float]  # seconds into the audio


def moving(seconds, subjects=("A1", "A2"), seed=0):
    """People doing the simulator's exercises: (frames, people, 21, 3) at FPS."""
    frames = round(seconds * 20)
    poses = perform(TakePlan("", "A", tuple(subjects), frames, "marks", (seed,)))
    return at_times(poses, 20, (np.arange(frames * FPS // 20) + 0.5) / FPS)


def at_times(poses, fps, times):
    place = (times * fps - 0.5).clip(0, len(poses) - 1.000001)
    before, share = place.astype(int), (place % 1).reshape(-1, *[1] * (poses.ndim - 1))
    return (1 - share) * poses[before] + share * poses[before + 1]


def jaws(times, claps, widest):
    """A gap that closes faster and faster for 0.15 s before each clap, and opens gently."""
    since = times[:, None] - np.asarray(claps)
    shutting, opening = np.sin(np.pi / 2 * (-since / 0.15).clip(0, 1)), (since / 0.25).clip(0, 1)
    return widest * (shutting + np.sin(np.pi / 2 * opening) ** 2).min(axis=1)


def clap_hands(person, claps, fps=FPS):
    """Make `person` (frames, 21, 3) clap before the chest, in place. Bones keep their length."""
    times = (np.arange(len(person)) + 0.5) / fps
    nearest = np.abs(times[:, None] - np.asarray(claps)).min(axis=1)
    blend = np.sin(np.pi / 2 * ((1.3 - nearest) / 0.8).clip(0, 1))[:, None] ** 2
    shoulders = person[:, AMP_SKELETON.indices("LeftArm", "RightArm")]
    left = unit(shoulders[:, 0] - shoulders[:, 1])
    centre = shoulders.mean(axis=1) + 0.33 * np.cross(left, [0, 0, 1]) - [0, 0, 0.15]
    for side, sign in (("Left", 0.5), ("Right", -0.5)):
        joints = AMP_SKELETON.indices(f"{side}Arm", f"{side}ForeArm", f"{side}Hand")
        shoulder, elbow, wrist = person[:, joints].swapaxes(0, 1)
        upper, fore = length(elbow - shoulder), length(wrist - elbow)
        goal = centre + sign * left * (0.08 + jaws(times, claps, 0.4))[:, None]
        reach = wrist + blend * (goal - wrist) - shoulder
        span, along = length(reach).clip(0.05, upper + fore), unit(reach)
        ahead = (upper**2 - fore**2 + span**2) / (2 * span)
        bend = elbow - shoulder + blend * (2 * sign * left - [0, 0, 1])
        aside = unit(bend - along * np.sum(bend * along, axis=1, keepdims=True))
        out = np.sqrt((upper**2 - ahead**2).clip(0))
        person[:, joints[1]] = shoulder + ahead * along + out * aside
        person[:, joints[2]] = shoulder + span * along


def length(vectors):
    return np.linalg.norm(vectors, axis=-1, keepdims=True)


def unit(vectors):
    return vectors / (length(vectors) + 1e-12)


def stage(seconds, *, late=17.0, subjects=("A1", "A2"), rhythm=(0, 0.6, 1.5), seed=0):
    """`seconds` of audio: a mark, the sweep with claps at each end, and the other mark."""
    rng = np.random.default_rng(seed)
    sweeping = (2.5, seconds - 2.5)
    claps = late + (np.array([[sweeping[0] + 1], [sweeping[1] - 2.5]]) + rhythm).ravel()
    claps += rng.uniform(0, 0.05, len(claps))
    poses = moving(late + seconds + 2, subjects, seed)
    clap_hands(poses[:, 0], claps)
    audio_poses = at_times(poses, FPS, late + (np.arange(round(seconds * 20)) + 0.5) / 20)

    spheres = bodies([SUBJECTS[name] for name in subjects], audio_poses)
    audio = sound.record(spheres, sound.Conditions(rng.uniform(0, 4096)))
    audio[:, : round(sweeping[0] * RATE)] = audio[:, round(sweeping[1] * RATE) :] = 0
    mark = 0.05 * start_mark(RATE)
    for whistle, at in ((mark, sweeping[0] - 1.5), (mark[::-1], sweeping[1] + 0.5)):
        add(audio, scipy.signal.fftconvolve(whistle[None], sound.impulse_response(), axes=1), at)
    add_noise(audio, Lab(), rng)
    return Take(poses, late, audio, audio_poses, claps, sweeping)


def add(audio, part, seconds):
    place = audio[:, round(seconds * RATE) :][:, : part.shape[1]]
    place += part[:, : place.shape[1]]


def clap_sound(rng, peak):
    """A burst of 1 to 5 kHz that dies in milliseconds, and its reverberation: (4, samples)."""
    time = np.arange(RATE // 2) / RATE
    envelope = np.exp(-time / 0.003) + 0.15 * np.exp(-time * 6.9 / Lab.rt60) * (time > 0.005)
    band = scipy.signal.butter(2, (1000, 5000), "bandpass", fs=RATE, output="sos")
    burst = scipy.signal.sosfilt(band, rng.standard_normal((4, len(time))) * envelope)
    return burst * peak / np.abs(burst).max()


def sound_claps(take, peak=0.3):
    """Add the claps to the audio, as late as sound takes from the hands to the microphone."""
    rng = np.random.default_rng(1)
    hands = at_times(take.poses[:, 0, AMP_SKELETON.joints.index("LeftHand")], FPS, take.claps)
    for at in take.claps - take.late + length(hands - Lab().microphone)[:, 0] / 343:
        add(take.audio, clap_sound(rng, peak), at)


def write_recorder(paths, audio, *, drift_ppm=150.0):
    """AmbiX at RATE as FuMa at 96 kHz and 24 bits, split evenly, by a clock that runs fast."""
    clock = soxr.ResampleStream(2 * RATE, 2 * RATE * (1 + drift_ppm / 1e6), 4, quality="HQ")
    margin, hop = 2**12, 2**17 - 2**13
    starts = np.arange(0, audio.shape[1], hop)
    for path, share in zip(paths, np.array_split(starts, len(paths)), strict=True):
        with soundfile.SoundFile(path, "w", 2 * RATE, 4, "PCM_24", format="WAV") as file:
            for start in share:
                piece = audio[:, max(start - margin, 0) : start + hop + margin]
                doubled = scipy.signal.resample(piece, 2 * piece.shape[1], axis=1)
                w, y, z, x = doubled[:, 2 * min(start, margin) :][:, : 2 * hop]
                fuma = np.stack([w * 0.5**0.5, x, y, z], axis=1)
                file.write(clock.resample_chunk(fuma, last=bool(start == starts[-1])).clip(-1, 1))
        with path.open("r+b") as file:
            notes = b"zTRK1=W\r\nzTRK2=X\r\nzTRK3=Y\r\nzTRK4=Z\r\n".ljust(602, b"\0")
            notes += b"A=PCM,F=96000,W=24,T=H3-VR; Rec Mode=FuMa;\r\n"
            file.seek(0, 2)
            file.write(b"bext" + struct.pack("<I", len(notes)) + notes)
            size = file.tell() - 8
            file.seek(4)
            file.write(struct.pack("<I", size))


def with_gaps(poses, *, share=0.01, seed=0):
    """With the cameras' jitter, and joints lost for a quarter of a second at a time."""
    rng = np.random.default_rng(seed)
    lost = rng.random((len(poses) // 30 + 1, *poses.shape[1:3])) < share
    seen = poses + rng.normal(0, 0.0003, poses.shape)
    seen[lost.repeat(30, axis=0)[: len(poses)]] = np.nan
    return seen


def write_motive(path, poses, *, names=("Aiko", "Ben"), fps=FPS, markers=None):
    """z-up metres as a Motive 1.23 export: y up, millimetres, each bone's rotation first."""
    points = [
        ("Bone", f"{name}:{bone}", poses[:, person, joint])
        for person, name in enumerate(names)
        for joint, bone in sorted(enumerate(BONES), key=lambda bone: "Toe" in bone[1])
    ]
    points += [("Marker", name, track) for name, track in (markers or {}).items()]
    head, line = [("", "", "", "", "Frame"), ("Type", "Name", "ID", "", "Time (Seconds)")], "%d,%f"
    for number, (kind, name, _) in enumerate(points):
        if kind == "Bone":
            head += [(kind, name, f'"{number:X}"', "Rotation", axis) for axis in "XYZW"]
            line += ",-0.207582,-0.578173,0.144804,-0.775666"
        head += [(kind, name, f'"{number:X}"', "Position", axis) for axis in "XYZ"]
        line += ",%f,%f,%f"
    with path.open("w") as file:
        file.write(
            f"Format Version,1.23,Take Name,{path.stem},Take Notes,,Capture Frame Rate,{fps:f},"
            f"Export Frame Rate,{fps:f},Total Frames in Take,{len(poses)},"
            f"Total Exported Frames,{len(poses)},Rotation Type,Quaternion,"
            "Length Units,Millimeters,Coordinate Space,Global\n\n"
        )
        file.writelines(",".join(row) + "\n" for row in zip(*head, strict=True))
        x, y, z = np.stack([track for _, _, track in points], axis=1).transpose(2, 0, 1) * 1000
        for frame, row in enumerate(np.stack([x, z, -y], axis=-1)):
            file.write(
                (line % (frame, frame / fps, *row.ravel().tolist())).replace("nan", "") + "\n"
            )


def standing_bvh(frames):
    """The text of a BVH file in which every bone is 40 cm long and hangs down."""

    def block(name):
        children = "".join(f"JOINT {block(b)}" for a, b in AMP_SKELETON.bones if a == name)
        return f"{name}\n{{\nOFFSET 1 -40 0\nCHANNELS 1 Zrotation\n{children}}}\n"

    motion = f"MOTION\nFrames: {frames}\nFrame Time: 0.01\n" + ("1.5 " * 21 + "\n") * frames
    return f"HIERARCHY\nROOT {block('Hips')}{motion}"
