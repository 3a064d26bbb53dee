"""A small copy of the figures' font, which Matplotlib shapes, draws and embeds several times faster."""

import atexit
import shutil
import tempfile
from functools import cache
from pathlib import Path

from fontTools import subset
from matplotlib import font_manager

# It ships with Matplotlib, so figures look the same on every machine.
FONT_FAMILY = "DejaVu Sans"
_SUBSET_FAMILY = "DejaVu Sans Subset"
# Printable ASCII, and the symbols that the figures add. Other characters fall back to the whole font.
_SUBSET_CHARACTERS = "".join(map(chr, range(0x20, 0x7F))) + "±†‡…\N{MINUS SIGN}\N{FIGURE SPACE}"
# The OpenType layout tables are parsed for every text and every PDF. The legacy table still gives kerning.
_DROPPED_TABLES = ["GDEF", "GPOS", "GSUB", "MATH", "FFTM"]
# The entries of a font's naming table that hold its family.
_FAMILY_NAME_IDS = (1, 16)


@cache
def register_subset_font() -> str:
    """Write the copy to a temporary file, register it with Matplotlib, and return its family."""
    options = subset.Options(hinting=False, legacy_kern=True, glyph_names=True, drop_tables=_DROPPED_TABLES)
    directory = tempfile.mkdtemp(prefix="ensemble-font-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    path = Path(directory, "subset.ttf")
    with subset.load_font(font_manager.findfont(FONT_FAMILY), options) as font:
        subsetter = subset.Subsetter(options)
        subsetter.populate(text=_SUBSET_CHARACTERS)
        subsetter.subset(font)
        for record in font["name"].names:
            if record.nameID in _FAMILY_NAME_IDS:
                record.string = _SUBSET_FAMILY
        font.save(path)
    font_manager.fontManager.addfont(path)
    return _SUBSET_FAMILY
