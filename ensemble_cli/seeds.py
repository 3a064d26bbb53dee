"""Random streams derived from a seed and stable names, never from execution order or worker count."""

import hashlib
import json
from enum import StrEnum

import numpy as np

from ensemble_cli.errors import InputError


class Stream(StrEnum):
    """Names of random streams. The values are hashed into seeds, so changing one changes results."""

    BASE_CLUSTERING = "member"
    CLUSTER_COUNT = "clusters"
    ENSEMBLE = "pool"
    METHOD = "method"
    NULL_REFERENCE = "cloud"
    RANDOM_MEMBERS = "random members"
    ROW_ORDER = "rows"
    SCALING = "scaling"


def derive_seed(seed: int, *names: str | int) -> int:
    """Derive a 32-bit seed that depends only on `seed` and `names`."""
    text = json.dumps([int(seed), *map(str, names)])
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:4], "big")


RandomState = int | np.integer | np.random.RandomState | np.random.Generator | None


def resolve_seed(random_state: RandomState) -> int:
    """Return an integer as it is, or draw a seed from a generator or, for None, from entropy."""
    if isinstance(random_state, int | np.integer) and random_state >= 0:
        return int(random_state)
    if random_state is None or isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes((random_state or np.random.default_rng()).bytes(4))
    raise InputError.from_invalid_value("seed", random_state, "an integer >= 0, a NumPy generator or None")
