"""Whether two experiments were computed in the same environment, so that their scores must be identical."""

from ensemble_cli.experiments.store.results import Results

# In a provenance entry: between the values that different runs had, and for a value that was not recorded.
VALUE_SEPARATOR = ", "
UNKNOWN_VALUE = "unknown"

# Earlier releases did not record these.
_REQUIRED_KEYS = ("processor",)
# This package is among the code under test: a release that changes scores changes the run keys too.
_IGNORED_KEYS = ("date", "ensemble-cli")


def find_environment_differences(results: Results, pinned: Results) -> list[str]:
    """Return the provenance keys whose value is not known to be the same for all runs of both experiments."""
    common_keys = [key for key in pinned.provenance if key in results.provenance and key not in _IGNORED_KEYS]
    differences = []
    for key in dict.fromkeys([*_REQUIRED_KEYS, *common_keys]):
        values = {
            value
            for experiment in (results, pinned)
            for value in str(experiment.provenance.get(key, UNKNOWN_VALUE)).split(VALUE_SEPARATOR)
        }
        if len(values) > 1 or UNKNOWN_VALUE in values:
            differences.append(key)
    return differences
