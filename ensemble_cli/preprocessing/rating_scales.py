"""The wording of common English rating scales, and of the non-responses that surveys offer beside them."""

import re
from typing import NamedTuple

from ensemble_cli.preprocessing.values import normalize_category


class RatingScale(NamedTuple):
    """The positions of a family of scales in ascending order. A questionnaire uses some of them."""

    positions: list[list[str]]  # the synonyms of each position, as keys of `normalize_level`
    is_bipolar: bool  # whether its questionnaires are symmetric about the middle position


def normalize_level(text: str) -> str:
    """Return the key that the spellings of a level share: `Strongly agree`, `STRONGLY_AGREE`."""
    key = normalize_category(text).replace("’", "'")
    return re.sub(r"(?<=[a-z])[_-](?=[a-z])", " ", key)


def _build_scale(*positions: str, is_bipolar: bool = False) -> RatingScale:
    return RatingScale([position.split("|") for position in positions], is_bipolar)


def _build_bipolar_scale(negative: str, positive: str, *strongest_first: str) -> RatingScale:
    """Combine the modifiers, in which `~` stands for the word, with both poles."""
    middle = f"neutral|undecided|neither|neither {positive} nor {negative}|neither {negative} nor {positive}"
    return _build_scale(
        *(modifier.replace("~", negative) for modifier in strongest_first),
        f"{middle}|neither {positive} or {negative}",
        *(modifier.replace("~", positive) for modifier in reversed(strongest_first)),
        is_bipolar=True,
    )


def _build_unipolar_scale(adjective: str) -> RatingScale:
    return _build_scale(*(modifier.replace("~", adjective) for modifier in _INTENSITY_MODIFIERS))


_AGREEMENT_MODIFIERS = (
    "completely ~|totally ~|~ completely|very strongly ~",
    "strongly ~|~ strongly|definitely ~",
    "~",
    "mostly ~|moderately ~|~ moderately",
    "somewhat ~|~ somewhat|tend to ~|partly ~|partially ~",
    "slightly ~|~ slightly|~ a little",
)
_BIPOLAR_MODIFIERS = (
    "extremely ~|completely ~",
    "very ~|highly ~",
    "~",
    "moderately ~|mostly ~|fairly ~|quite ~",
    "somewhat ~",
    "slightly ~",
)
_INTENSITY_MODIFIERS = (
    "not at all ~|not ~ at all",
    "not ~",
    "not very ~|not too ~|not so ~",
    "slightly ~|a little ~",
    "somewhat ~",
    "moderately ~|fairly ~",
    "~",
    "quite ~",
    "very ~",
    "extremely ~|completely ~",
)

# A column belongs to the first scale that has all its levels.
RATING_SCALES = (
    _build_bipolar_scale("disagree", "agree", *_AGREEMENT_MODIFIERS),
    _build_bipolar_scale("dissatisfied", "satisfied", *_BIPOLAR_MODIFIERS),
    _build_bipolar_scale("unsatisfied", "satisfied", *_BIPOLAR_MODIFIERS),
    _build_bipolar_scale("unlikely", "likely", *_BIPOLAR_MODIFIERS),
    _build_bipolar_scale("unimportant", "important", *_BIPOLAR_MODIFIERS),
    *map(_build_unipolar_scale, ("satisfied", "likely", "important", "well")),
    _build_scale(
        "definitely not", "probably not", "possibly|maybe|might or might not", "probably|probably yes",
        "very probably", "definitely|definitely yes",
    ),
    _build_scale(
        "never", "almost never|hardly ever|very rarely", "rarely|seldom", "occasionally", "sometimes",
        "about half the time", "fairly often", "often|frequently", "very often|very frequently",
        "usually|most of the time", "almost always", "always|all the time|all of the time",
    ),
    _build_scale("never", "yearly|annually", "quarterly", "monthly", "weekly", "daily"),
    _build_scale(
        "terrible", "very poor|very bad", "poor|bad", "below average", "fair",
        "average|acceptable|satisfactory|ok|okay|neutral|neither good nor bad|neither good nor poor",
        "above average", "good", "very good", "excellent", "outstanding",
    ),
    _build_scale("none", "very low", "low", "medium|moderate|average", "high", "very high"),
    _build_scale(
        "not at all", "a little|a little bit|slightly", "somewhat", "moderately", "quite a bit",
        "very|very much|a lot", "extremely|a great deal",
    ),
)  # fmt: skip

_NON_RESPONSE = (
    r"(i )?(don'?t|do not) know|dk|not sure|unsure|no opinion|(can'?t|cannot) (say|choose)|"
    r"(i )?prefer not to (say|answer)|refused|refusal|declined|no (answer|response)|not (answered|asked)|"
    r"not applicable|does not apply|n/?a|unknown|skipped|missing"
)
# One non-response or several, as in "don't know / refused".
_NON_RESPONSE_PATTERN = re.compile(rf"({_NON_RESPONSE})(( ?/ ?|, | or )({_NON_RESPONSE}))*")


def is_non_response(text: str) -> bool:
    """Return whether `text` is an answer without a rank, such as "Don't know"."""
    return _NON_RESPONSE_PATTERN.fullmatch(normalize_level(text)) is not None
