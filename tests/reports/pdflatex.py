"""Compilation of the LaTeX that the tables produce."""

import shutil
import subprocess

import pytest

needs_ieeetran = pytest.mark.skipif(
    not shutil.which("kpsewhich")
    or subprocess.run(["kpsewhich", "IEEEtran.cls"], capture_output=True).returncode != 0,
    reason="needs pdflatex and IEEEtran",
)


def run_pdflatex(directory, source):
    """Compile `source` in `directory`, assert that it succeeds, and return the log."""
    (directory / "paper.tex").write_text(source, "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True, errors="replace")
    assert process.returncode == 0, process.stdout[-1000:]
    return process.stdout
