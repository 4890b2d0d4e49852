"""glibc hands freed memory back at once, so each step would fault its tensors in afresh."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # These are from malloc.h.


def keep_freed_memory() -> None:
    """Have the process keep up to 1 GiB that it has freed, in blocks of up to 32 MiB."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 2**30)
        mallopt(_M_MMAP_THRESHOLD, 2**25)
