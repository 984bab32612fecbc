"""How many cores this process may keep busy."""

import contextlib
import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path


def usable_cores() -> int:
    """The cores that the process may run on, or fewer if a container's CPU quota says so."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *_quotas()])


@functools.cache
def _quotas(root: Path = Path("/")) -> list[int]:
    """The quota in cores of each Linux control group that the process is in, however deep."""
    quotas = []
    for group in _groups(root):
        for names in ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]:  # versions 2 and 1
            with contextlib.suppress(OSError, ValueError):  # no such group, or "max"
                quota, period = " ".join((group / name).read_text() for name in names).split()
                if int(quota) > 0:
                    quotas.append(math.ceil(int(quota) / int(period)))
    return quotas


def _groups(root: Path) -> Iterator[Path]:
    with contextlib.suppress(OSError):
        for line in os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                # A container sees its own group at the top, whatever path the host gave it.
                group = Path(path.lstrip("/"))
                top = root / "sys/fs/cgroup" / ("cpu" if controllers else "")
                yield from (top / folder for folder in (group, *group.parents))
