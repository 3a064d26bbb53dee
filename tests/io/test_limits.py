"""Files over the real size limits, read in a process with limited memory and CPU time."""

import gzip
import os
import subprocess
import sys

import pytest

resource = pytest.importorskip("resource")

OVERSIZED_FILES = {
    "rows.csv": lambda: b"a,b\n" + b"1,2\n" * 10_000_001,
    "columns.csv": lambda: (b"1," * 100_000 + b"1\n") * 3,
    "decompresses to 3 GB.csv.gz": lambda: gzip.compress(b"1,2\n" * 2_500_000) * 300,
}


def limit_resources():
    resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
    resource.setrlimit(resource.RLIMIT_CPU, (15, 15))


@pytest.mark.slow
@pytest.mark.parametrize("name", OVERSIZED_FILES)
def test_oversized_file_is_rejected_with_little_memory_and_time(tmp_path, name):
    (tmp_path / name).write_bytes(OVERSIZED_FILES[name]())
    command = [sys.executable, "-m", "ensemble_cli", "cluster", tmp_path / name, "--out", tmp_path / "out"]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    process = subprocess.run(
        command, preexec_fn=limit_resources, env=environment, capture_output=True, text=True
    )
    assert process.returncode == 2
    assert "limit" in process.stderr
    assert not (tmp_path / "out").exists()
