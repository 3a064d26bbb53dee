"""The memory that this process may still allocate, and a check to make before a large allocation."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import psutil

from ensemble_cli.errors import MethodError
from ensemble_cli.messages import MessageLike

# Smaller requests are assumed to fit, which spares them the reading of the limits.
_MAX_UNCHECKED_BYTES = 50e6
_PROCESS_CGROUP_FILE = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


class TooLargeError(MethodError):
    """A computation needs more memory than is available."""


def require_memory(n_bytes: float, purpose: MessageLike) -> None:
    """Raise TooLargeError unless `n_bytes` are available. `purpose` is a noun phrase for the message."""
    if n_bytes > _MAX_UNCHECKED_BYTES and n_bytes > (available := get_available_memory()):
        raise TooLargeError(
            t"it needs about {n_bytes / 1e9:,.1f} GB of memory for {purpose}, "
            t"but {available / 1e9:,.1f} GB is available."
        )


def get_available_memory() -> int:
    """Return the bytes left under the limits of the machine, the cgroups, the Slurm job and RLIMIT_AS."""
    process = psutil.Process()
    usage = process.memory_info()
    headrooms = [psutil.virtual_memory().available, *_iter_cgroup_headrooms(usage.rss)]
    if slurm_megabytes := _get_slurm_megabytes():
        headrooms.append(slurm_megabytes * 2**20 - usage.rss)
    if hasattr(psutil, "RLIMIT_AS") and (address_space_limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        headrooms.append(address_space_limit - usage.vms)
    return max(0, min(headrooms))


def _iter_cgroup_headrooms(process_rss: int) -> Iterator[int]:
    """Yield limit minus usage for this process's cgroup and each ancestor that has a memory limit.

    The page cache does not count as usage, because the kernel reclaims it.
    """
    for line in _read_text_or_empty(_PROCESS_CGROUP_FILE).splitlines():
        _, controllers, cgroup = line.split(":", 2)
        if controllers not in ("", "memory"):  # cgroup v2 names no controller
            continue
        limit_file = "memory.limit_in_bytes" if controllers else "memory.max"
        path = Path(cgroup.lstrip("/"))
        for ancestor in (path, *path.parents):  # a container sees its own cgroup as the root
            directory = _CGROUP_ROOT / controllers / ancestor
            limit = _read_text_or_empty(directory / limit_file)
            if limit.isdecimal():
                statistics = _read_text_or_empty(directory / "memory.stat")
                usage = re.search(r"^(?:anon|total_rss) (\d+)", statistics, re.MULTILINE)
                yield int(limit) - (int(usage[1]) if usage else process_rss)


def _get_slurm_megabytes() -> int:
    """Return the memory that the Slurm job requested, or 0. Some sites enforce it without cgroups."""

    def read_integer(variable: str) -> int:
        value = os.environ.get(variable, "")
        return int(value) if value.isdecimal() else 0

    if per_node := read_integer("SLURM_MEM_PER_NODE"):
        return per_node
    return read_integer("SLURM_MEM_PER_CPU") * read_integer("SLURM_CPUS_ON_NODE")


def _read_text_or_empty(path: Path) -> str:
    """Return the stripped contents of a file, or "" if it is unreadable."""
    try:
        return os.fsdecode(path.read_bytes()).strip()
    except OSError:
        return ""
