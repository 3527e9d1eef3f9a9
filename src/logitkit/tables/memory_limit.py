"""How much memory a table's rows may take: as the user says, or by what the machine has left."""

import contextlib
import re
from pathlib import Path

from logitkit.errors import OptionError


def parse_memory_limit(limit: str | int | None) -> int | None:
    """The bytes in a limit such as "1GB" or "512 MiB"."""
    if limit is None:
        return None
    match = re.fullmatch(r"(\d{1,20}\.?\d*) *(?:([kmgt])(i?))?b?", str(limit).strip().lower())
    if not match or not float(match[1]):
        raise OptionError(f"memory_limit must be a size such as '1GB' or '500MB', not {limit!r}.")
    amount, prefix, binary = match.groups()
    power = {None: 0, "k": 1, "m": 2, "g": 3, "t": 4}[prefix]
    return int(float(amount) * (1024 if binary else 1000) ** power)


def default_memory_limit() -> int:
    """Half of what this process could still take, by the machine, its container and its ulimit."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available, *(cap - used.rss for cap in _cgroup_limits())]
    for name, taken in (("RLIMIT_AS", used.vms), ("RLIMIT_DATA", getattr(used, "data", 0))):
        if hasattr(psutil, name) and (cap := process.rlimit(getattr(psutil, name))[0]) > 0:
            room.append(cap - taken)
    return max(int(min(room)) // 2, 1 << 25)


def _cgroup_limits() -> list[int]:
    """The memory limits of this process's control group and its parents, in either version."""
    limits = []
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            if controllers in ("", "memory"):
                for folder in (Path(group), *Path(group).parents):
                    with contextlib.suppress(OSError, ValueError):
                        file = Path(f"/sys/fs/cgroup/{controllers}/{folder}/{name}")
                        limits.append(int(file.read_text()))
    return limits
