"""Recognition of a survey's sampling weights, which describe its design and not its respondents."""

import re

import numpy as np

_WEIGHT = "(weight|wght|wgt|wt)s?"
# Matched against the lower-case letters of a name: plain words, then the names that ESS, IPUMS, NHANES, GSS,
# BRFSS and the US census use.
_SAMPLING_WEIGHT_PATTERN = re.compile(
    rf"(sampling|survey|svy|design|poststrat|poststratification|raking|raked|replicate){_WEIGHT}|"
    r"(d|p|an)weight|pspwght|(per|hh|llcp)wt|wt(mec|int)yr|wtss(all|nr|ps)?|fnlwgt|pwgtp|wgtp"
)
_WEIGHT_PATTERN = re.compile(_WEIGHT)
# Weights are usually normalized to a mean of 1, which rounding and dropped rows change a little.
_MAX_MEAN_DEVIATION = 0.05


def has_weight_name(name: str) -> bool:
    """Return whether `name` suggests any kind of weight."""
    return _WEIGHT_PATTERN.search(name.lower()) is not None


def are_sampling_weights(name: str, values: np.ndarray) -> bool:
    """Return whether a column that `has_weight_name` holds sampling weights, and not a body weight."""
    if np.nanmin(values) < 0:
        return False
    if _SAMPLING_WEIGHT_PATTERN.fullmatch(re.sub("[^a-z]", "", name.lower())):
        return True
    is_physical = re.search("body|birth|kg|gram|lb", name.lower()) is not None
    is_normalized = abs(np.nanmean(values) - 1) < _MAX_MEAN_DEVIATION and (values % 1 > 0).any()
    return bool(is_normalized and not is_physical)
