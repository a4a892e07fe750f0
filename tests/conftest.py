"""Settings that must be in place before numba is imported or a property test runs."""

import hashlib
import os
import tempfile
from pathlib import Path

from hypothesis import HealthCheck, settings

KERNELS = Path(__file__).parents[1] / "fastfilter" / "kernels"


def kernel_cache() -> Path:
    """A folder for this version of the kernels: numba misses changes to callees in other files."""
    digest = hashlib.sha256()
    for source in sorted(KERNELS.rglob("*.py")):
        digest.update(source.read_bytes())
    return Path(tempfile.gettempdir()) / f"fastfilter-numba-{digest.hexdigest()[:16]}"


os.environ["NUMBA_CACHE_DIR"] = str(kernel_cache())

# No deadlines: the first example of a run pays for compilation.
settings.register_profile(
    "quick",
    max_examples=30,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile(
    "thorough", settings.get_profile("quick"), max_examples=1000, derandomize=False
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))
