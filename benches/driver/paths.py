"""Where the sources, the binaries and the cache are."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

BENCHES = Path(__file__).resolve().parent.parent
REPOSITORY = BENCHES.parent
WORKLOADS = BENCHES / "workloads"
BASELINES = BENCHES / "baselines"
NEXMARK = BENCHES / "nexmark"
TARGET = Path(os.environ.get("CARGO_TARGET_DIR") or REPOSITORY / "target").resolve()
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "millrace" / "bench"


def scratch() -> tempfile.TemporaryDirectory[str]:
    """A temporary folder on the cache's file system, so that its contents can be renamed into the cache."""
    CACHE.mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryDirectory(prefix="tmp-", dir=CACHE)


def cached(name: str, sources: Iterable[Path], fill: Callable[[Path], None]) -> Path:
    """A cache folder that `fill` writes once per version of `sources`. It appears whole or not at all."""
    digest = hashlib.sha256(b"\0".join(source.read_bytes() for source in sources)).hexdigest()
    folder = CACHE / f"{name}-{digest[:8]}"
    if not folder.exists():
        with scratch() as parent:
            partial = Path(parent) / "partial"
            partial.mkdir()
            fill(partial)
            folder.parent.mkdir(parents=True, exist_ok=True)
            partial.rename(folder)
    return folder
