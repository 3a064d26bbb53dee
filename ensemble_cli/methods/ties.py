"""The flag for rows whose memberships prefer no cluster."""

import numpy as np

from ensemble_cli.numerics.arrays import Floats
from ensemble_cli.text import format_count


def build_tie_flags(memberships: Floats) -> dict[str, str]:
    """Return the flag ``tied_votes`` if all memberships of some row are equal, and otherwise no flag."""
    n_tied_rows = int((np.ptp(memberships, axis=1) == 0).sum())
    if not n_tied_rows:
        return {}
    row_count = format_count(n_tied_rows, "row")
    return {"tied_votes": f"all clusters tied in the vote on {row_count}; such rows share one label."}
