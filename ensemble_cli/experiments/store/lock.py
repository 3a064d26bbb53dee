"""File locks that a dead process never keeps, even on a file system without `flock`."""

import errno
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

# Seconds without a heartbeat after which a lease counts as abandoned. Lease files store it, and all
# processes that share one must agree on it.
LEASE_DURATION = 30.0
# How `flock` fails where it is unsupported: Lustre without that mount option, NFS without a lock manager,
# and some FUSE and SMB mounts.
_UNSUPPORTED_ERRNOS = {errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP}


def create_lock(path: Path) -> BaseFileLock:
    """Return a re-entrant lock for `path`, not yet acquired.

    The operating system releases a native lock with its process. Where there is none, the lock is a lease
    that a thread renews. A waiting process takes it over at once if its holder is a dead process on the
    same host, and otherwise after `LEASE_DURATION` without a renewal. The hosts' clocks need not agree.
    """
    # filelock's own fallback never expires a lock from another host.
    native_lock = FileLock(path, fallback_to_soft=False)
    try:
        with suppress(Timeout), native_lock.acquire(blocking=False):
            pass
    except OSError as error:
        if error.errno not in _UNSUPPORTED_ERRNOS:
            raise
        # The file of a native lock stays in place, and a lease would take it for a holder.
        return SoftFileLease(f"{path}-lease", lease_duration=LEASE_DURATION)
    return native_lock
