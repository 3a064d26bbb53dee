"""Rendering of self-contained HTML pages. A template extends `page.html`, and all its values are escaped."""

from base64 import b64encode
from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from jinja2 import ChoiceLoader, Environment, FileSystemBytecodeCache, PackageLoader, StrictUndefined
from jinja2.bccache import Bucket

from ensemble_cli import __version__


class _OptionalBytecodeCache(FileSystemBytecodeCache):
    """A cache of compiled templates, which saves 0.1 s for each page. The directory may be read-only."""

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)


_ENVIRONMENT = Environment(
    loader=ChoiceLoader([PackageLoader(f"ensemble_cli.reports.{name}") for name in ("pages", "clusters")]),
    bytecode_cache=_OptionalBytecodeCache(
        str(Path(__file__).parent / "__pycache__"), f"%s-{__version__}.jinja"
    ),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
# The filter `tojson` writes compact JSON, and rejects NaN, which browsers do not parse.
_ENVIRONMENT.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}


def render_page(template: str, *, title: str, scripts: Iterable[str] = (), **values: Any) -> str:
    """Render ``templates/<template>`` with `values`.

    The template files `scripts` are inlined, without access to `values`. The page's content security policy
    allows them by their hash, and blocks every other script.
    """
    script = "\n".join(_ENVIRONMENT.get_template(name).render() for name in scripts)
    digest = b64encode(sha256(script.encode()).digest()).decode()
    return _ENVIRONMENT.get_template(template).render(title=title, script=script, digest=digest, **values)


def encode_png_data_url(png: bytes) -> str:
    """Encode an image as a data URL, for the `src` attribute of an inline image."""
    return encode_data_url(png, "image/png")


def encode_data_url(content: bytes, media_type: str) -> str:
    """Encode a file as a data URL, with which a page embeds it."""
    return f"data:{media_type};base64,{b64encode(content).decode()}"
