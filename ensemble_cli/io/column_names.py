"""Column names: the role that a name suggests, and deduplication."""

import re
from collections import Counter
from collections.abc import Iterable
from enum import StrEnum, auto

from ensemble_cli.io.cells import normalize_text


class NameRole(StrEnum):
    """The role that a column's name suggests. It is only a hint: the column's values decide."""

    CLASS = auto()  # ground truth: `class`, `target`
    CLUSTER = auto()  # the output of an earlier clustering: `cluster`, `leiden`
    ID = auto()  # `id`, `customer_id`
    ROW_NAME = auto()  # an id if its values are distinct: `name`, `patient`, `index`
    CODE = auto()  # a number that may be nominal: `zip`, `product code`
    DATE = auto()  # `order_date`, `timestamp`
    DURATION = auto()  # `duration`, `lap time`
    TIME_OF_DAY = auto()  # `start_time`, `arrival`


_ENTITIES = (
    "customer|client|user|patient|subject|sample|student|employee|person|record|row|item|order|product"
)
_CODE_SUFFIXES = "no|nr|num|number|code|key"
# Patterns of lower-case, space-separated names. The first match wins.
_PATTERNS_BY_ROLE = {
    NameRole.CLASS: r"(true|ground truth)? ?(class|label)(es|s)?|class label|target|ground truth",
    NameRole.CLUSTER: r"(seurat )?clusters?( id| label)?|leiden|louvain",
    NameRole.ID: rf"(.* )?(id|uuid|guid|identifier)|id .*|({_ENTITIES})id|unnamed 0",
    NameRole.ROW_NAME: (
        rf"({_ENTITIES}|account|invoice|serial|case)( ?({_CODE_SUFFIXES}))?"
        r"|no|nr|key|index|idx|obs|(row ?)?names?"
    ),
    NameRole.CODE: rf"(.* )?({_CODE_SUFFIXES})|zip|(zip|post)code",
    NameRole.DATE: (
        r"(?!.* (to|at|by|on|per|since|until) date)(.* )?(date|datetime|timestamp|dob)|date .*"
        r"|(created|updated|modified)( at| on)?"
    ),
    NameRole.DURATION: r"(.* )?(duration|elapsed|length|pace|lap|split|runtime|spent|wait(ing)?)( .*)?",
    NameRole.TIME_OF_DAY: r"(.* )?(start|end|arrival|departure|clock|hour|time of day)( .*)?|.* at",
}
_ROLE_PATTERN = re.compile("|".join(f"(?P<{role}>{pattern})" for role, pattern in _PATTERNS_BY_ROLE.items()))
# Punctuation, underscores, and the boundaries of camel case.
_WORD_BOUNDARY_PATTERN = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")


def infer_role_from_name(name: str) -> NameRole | None:
    """Return the role that `name` suggests, if any. `CustomerID` and `customer_id` are equivalent."""
    words = "no" if name == "#" else _WORD_BOUNDARY_PATTERN.sub(" ", name).strip().lower()
    match = _ROLE_PATTERN.fullmatch(words)
    return NameRole(str(match.lastgroup)) if match else None


def deduplicate_names(raw_names: Iterable[object]) -> list[str]:
    """Return distinct names: an unnamed third column becomes `column 3`, and a second `x` becomes `x (2)`."""
    names: dict[str, None] = {}  # an ordered set
    duplicate_counts: Counter[str] = Counter()
    for column_number, raw_name in enumerate(raw_names, 1):
        name = stem = normalize_text(str(raw_name)) or f"column {column_number}"
        while name in names:
            duplicate_counts[stem] += 1
            name = f"{stem} ({duplicate_counts[stem] + 1})"
        names[name] = None
    return list(names)
