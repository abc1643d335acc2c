import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# With the root on the path, our `autograd` and `kernels` would hide PyPI's packages of those names.
ROOT = Path(__file__).resolve().parents[1]
sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != ROOT]
sys.path += [str(ROOT / "tests" / "support"), str(ROOT / "examples"), str(ROOT / "benchmarks")]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture
def real_data():
    """The folder of public recordings that docs/testing.md lists."""
    if "SOUNDMHPE_TEST_DATA" not in os.environ:
        pytest.skip("SOUNDMHPE_TEST_DATA is not set")
    return Path(os.environ["SOUNDMHPE_TEST_DATA"])
