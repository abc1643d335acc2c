"""Person-in-WiFi 3D: channel state information (CSI) with 3D poses (Yan et al., CVPR 2024)."""

import logging
import math
import re
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from ...autograd import Array
from ..errors import UserError
from ..files import add_checksum, atomic, digest, is_intact, reading, require_space, stamp
from ..formats.arrays import checked_poses
from ..layout import Layout, Scale
from ..skeleton import Skeleton, chains
from .cache import locked
from .dataset import Dataset, lay_out
from .parallel import for_each

WIFI_SKELETON = Skeleton(
    joints=(
        *("Neck", "Head", "LeftShoulder", "RightShoulder", "LeftElbow", "LeftHip", "RightElbow"),
        *("RightHip", "LeftHand", "LeftKnee", "RightHand", "RightKnee", "LeftAnkle", "RightAnkle"),
    ),
    bones=chains(
        "Neck Head",
        "Neck LeftShoulder LeftElbow LeftHand",
        "Neck RightShoulder RightElbow RightHand",
        "LeftShoulder LeftHip LeftKnee LeftAnkle",
        "RightShoulder RightHip RightKnee RightAnkle",
        "LeftHip RightHip",
    ),
    root=("LeftHip", "RightHip"),
    head="Head",
    neck="Neck",
)
STORED = (20, 30, 3, 3)  # packets, subcarriers, antennas, receivers
TOKENS, WIDTH = 3 * 3 * 20, 2 * 30
WIFI_LAYOUT = Layout(WIFI_SKELETON, fps=15, channels=TOKENS, scales=(Scale(1, WIDTH),))
WIFI_FRAMES = 4  # the paper's T, both read and predicted

Z_UP = np.array([1, -1, -1], np.float32)  # half a turn about x, so that nobody is mirrored
FILES_PER_JOB = 32
CACHE_VERSION = 2  # raise it with any change to how the cached values are computed
log = logging.getLogger(__name__)


def open_wifi(folder: Path, *, cache: Path | None = None, progress: bool = True) -> Dataset:
    """`folder/train_data` and `folder/test_data`, as the groups "train" and "test".

    A take is a run of consecutive frames. The features take 43 kB a frame, so they are computed
    once, kept under `cache` (by default `folder/cache`) and memory-mapped.
    """
    runs = [(group, run) for group in ("train", "test") for run in _runs(folder, group)]
    csi, keypoints = (
        [folder / f"{group}_data/{kind}/{name}.{suffix}" for group, run in runs for name in run]
        for kind, suffix in (("csi", "mat"), ("keypoint", "npy"))
    )
    owner = f"wifi-{digest(folder.resolve())}"
    state = digest(CACHE_VERSION, [(path.name, stamp(path)) for path in (*csi, *keypoints)])
    features_path = (cache or folder / "cache") / f"{owner}-{state}.features.npy"
    poses_path = features_path.with_name(f"{owner}-{state}.poses.npy")

    def cached() -> bool:
        return is_intact(features_path) and is_intact(poses_path)

    if not cached():
        if not find_spec("h5py"):
            raise UserError("reading WiFi data needs h5py: pip install 'soundmhpe[wifi]'")
        poses = _read_poses(keypoints, [len(run) for _, run in runs])
        with locked(features_path.parent, progress=progress):
            if not cached():  # by whoever held the lock before
                for stale in features_path.parent.glob(f"*{owner}-*.npy"):  # partial ones too
                    stale.unlink(missing_ok=True)
                _write_features(features_path, csi, progress)
                with atomic(poses_path) as temporary:
                    np.save(temporary, poses)
                    add_checksum(temporary)

    features, poses = (np.asarray(_load(path, mapped=True)) for path in (features_path, poses_path))
    crowds = np.sum(~np.isnan(poses).all((2, 3)), axis=1)
    most = np.maximum.reduceat(crowds, np.cumsum([0] + [len(run) for _, run in runs[:-1]]))
    sizes = [(run[0], group, len(run), int(n)) for (group, run), n in zip(runs, most, strict=True)]
    if short := sum(len(run) for _, run in runs if len(run) < WIFI_FRAMES):
        log.info(f"{short:,} of {len(csi):,} frames lie between gaps, in runs too short to use")
    return Dataset(WIFI_LAYOUT, (features,), poses, lay_out(WIFI_LAYOUT, sizes))


def csi_features(csi: Array) -> Array:
    """Complex (frames, *STORED) to float32 (frames, 180, 60): 30 amplitudes, then 30 phases.

    Tokens nest by receiver, antenna and packet. A receiver's clock adds a line over the
    subcarriers to all its antennas' phases, so their common least-squares line is taken off.
    """
    csi = np.ascontiguousarray(csi.transpose(0, 4, 3, 1, 2))
    phases = np.angle(csi)
    phases[:, :, 0] = np.unwrap(phases[:, :, 0])
    for antenna in (1, 2):  # each follows its neighbour, so that they stay on one turn
        lead = np.angle(csi[:, :, antenna] * csi[:, :, antenna - 1].conj())
        phases[:, :, antenna] = np.unwrap(phases[:, :, antenna - 1] + lead)
    common = phases.mean(2, keepdims=True)
    carriers = np.arange(STORED[1]) - (STORED[1] - 1) / 2
    slopes = np.sum(common * carriers, -1, keepdims=True) / np.sum(carriers**2)
    phases -= common.mean(-1, keepdims=True) + slopes * carriers
    phases -= 2 * np.pi * np.rint(phases / (2 * np.pi))
    return np.concatenate([np.abs(csi), phases], -1, dtype=np.float32).reshape(-1, TOKENS, WIDTH)


def _runs(folder: Path, group: str) -> list[list[str]]:
    """The names in a group's list, in order of time, cut wherever a frame is missing."""
    path = folder / f"{group}_data/{group}_data_list.txt"
    with reading(path):
        lines = path.read_text("utf-8-sig", "replace").splitlines()
    names: dict[tuple[str, int], str] = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        if not (parts := re.fullmatch(r"(\w+)_([0-9]{1,9})", line.split()[0])):
            raise UserError(f"{path}, line {number}: {line[:40]!r} is not a name like S52_40_322")
        if (key := (parts[1], int(parts[2]))) in names:
            raise UserError(f"{path}, line {number}: {parts[0]} is listed twice")
        names[key] = parts[0]
    if not names:
        raise UserError(f"{path} lists no frames")
    # Along a run, the frame number and the place in the list rise together.
    runs = groupby(enumerate(sorted(names)), lambda item: (item[1][0], item[1][1] - item[0]))
    return [[names[key] for _, key in run] for _, run in runs]


def _load(path: Path, *, mapped: bool = False) -> Array:
    with reading(path):
        try:
            if mapped:
                return np.lib.format.open_memmap(path, "r")
            with path.open("rb") as file:
                return np.lib.format.read_array(file, allow_pickle=False)
        except Exception as error:  # NumPy reports damage as half a dozen types
            raise UserError(f"{path} is missing, damaged, or not a plain array: {error}") from error


def _read_poses(paths: Sequence[Path], lengths: Sequence[int]) -> Array:
    """(frames, people, 14, 3). The files promise no order of people, so each follows their path."""
    joints = len(WIFI_SKELETON.joints)
    frames = [checked_poses(_load(path)[None], joints, str(path))[0] * Z_UP for path in paths]
    poses = np.full((len(frames), max(1, *map(len, frames)), joints, 3), np.nan, np.float32)
    for end, length in zip(np.cumsum(lengths), lengths, strict=True):
        last = np.full_like(poses[0, : max(map(len, frames[end - length : end]))], np.nan)
        for index in range(end - length, end):
            apart = np.linalg.norm(frames[index][:, None] - last, axis=-1)
            gaps = np.nan_to_num(apart, nan=10).sum(-1)
            places = linear_sum_assignment(gaps)[1]
            poses[index, places] = last[places] = frames[index]
    return poses


def _write_features(path: Path, csi: Sequence[Path], progress: bool) -> None:
    shape, frame_bytes = (len(csi), TOKENS, WIDTH), 4 * TOKENS * WIDTH
    require_space(path.parent, 4 * math.prod(shape))
    with atomic(path) as temporary:
        offset = np.lib.format.open_memmap(temporary, "w+", np.float32, shape).offset

        def transform(first: int) -> None:
            values = np.stack([*map(_read_csi, csi[first : first + FILES_PER_JOB])])
            with temporary.open("r+b") as file:  # through a map, a full disk would be a crash
                file.seek(offset + first * frame_bytes)
                file.write(csi_features(values).data)

        jobs = range(0, len(csi), FILES_PER_JOB)
        for_each(transform, jobs, label="Reading CSI", progress=progress)
        add_checksum(temporary)


def _read_csi(path: Path) -> Array:
    h5py = import_module("h5py")  # its low level has less overhead, which is most of the time
    values = np.empty(STORED, [("real", float), ("imag", float)])
    try:
        stored = h5py.h5d.open(h5py.h5f.open(bytes(path), h5py.h5f.ACC_RDONLY), b"csi_out")
        if stored.shape != STORED or set(stored.dtype.names or ()) != {"real", "imag"}:
            raise ValueError(f"it is {stored.dtype} of shape {stored.shape}")
        stored.read(h5py.h5s.ALL, h5py.h5s.ALL, values)
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise UserError(
            f"{path} must be a MATLAB 7.3 file whose csi_out is complex {STORED}: {error}"
        ) from error
    if not np.isfinite(csi := values.view(complex)).all():
        raise UserError(f"{path}: csi_out holds NaN or infinity")
    return csi
