"""The processor and its instruction sets, which decide how vectorized sums are rounded."""

import hashlib
import platform
import re
from contextlib import suppress
from pathlib import Path

import numba
import numpy as np
from llvmlite import binding

# Hexadecimal digits of the checksum of the instruction sets, whose full list has a hundred entries.
_CHECKSUM_LENGTH = 8


def describe_processor() -> str:
    """Return the model, numba's target, and a checksum of the instruction sets that numba and NumPy use."""
    target = numba.config.CPU_NAME or binding.get_host_cpu_name()
    features = numba.config.CPU_FEATURES
    if features is None:
        with suppress(RuntimeError):  # LLVM cannot detect them on every platform
            features = binding.get_host_cpu_features().flatten()
    numpy_features = np.show_config(mode="dicts").get("SIMD Extensions")
    checksum = hashlib.sha256(repr((features, numpy_features)).encode()).hexdigest()[:_CHECKSUM_LENGTH]
    return f"{_read_model_name()} ({target} {checksum})"


def _read_model_name() -> str:
    """Return the processor's model. On Linux `platform.processor` does not give it."""
    with suppress(OSError):
        if match := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text("ascii", "replace")):
            return match[1]
    return platform.processor() or platform.machine()
