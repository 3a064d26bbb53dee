"""Dates in a described column, as numbers on a continuous scale."""

import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from ensemble_cli.io.cells import is_datetime
from ensemble_cli.numerics.arrays import Floats

_EPOCH = pd.Timestamp("1970-01-01", tz="UTC").as_unit("s")
# pandas guesses no format with a two-digit year, which spreadsheets write.
_SHORT_YEAR_FORMATS = ["%m/%d/%y", "%d/%m/%y", "%d.%m.%y", "%d-%b-%y"]


def parse_dates(texts: list[str]) -> Floats | None:
    """Return the days since 1970, or None unless all `texts` are dates with only one possible reading."""
    if not texts or not is_datetime(texts[0]):
        return None
    if texts[0][:4].isdecimal():
        formats = ["ISO8601"]
    else:
        with warnings.catch_warnings(action="ignore"):  # pandas warns if `dayfirst` does not fit the text
            guesses = [guess_datetime_format(texts[0], dayfirst=dayfirst) for dayfirst in (False, True)]
        formats = [*filter(None, guesses), *_SHORT_YEAR_FORMATS]
    readings = []
    for date_format in dict.fromkeys(formats):
        with suppress(ValueError):
            dates = pd.to_datetime(texts, format=date_format, utc=True)
            readings.append(((dates - _EPOCH) / pd.Timedelta(days=1)).to_numpy())
    return readings[0] if readings and all(np.array_equal(readings[0], each) for each in readings) else None


def format_date(days: float) -> str:
    """Format a number of days since 1970 as the ISO 8601 date on which it falls."""
    # The offset of a second keeps a mean with a rounding error from falling on the previous day.
    return str(np.datetime64(int(np.floor(days + 1 / 86_400)), "D"))
