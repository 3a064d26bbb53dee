"""The command `ensemble methods`."""

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from ensemble_cli.methods.method import Method

# The line length of the source, so that wrapped fields are as wide as the docstrings beside them.
_LINE_WIDTH = 110


@click.command("methods")
@click.argument("names", nargs=-1)
@click.option("--bibtex", is_flag=True, help="Print only the references, as BibTeX.")
def command(names: tuple[str, ...], bibtex: bool) -> None:
    """List the methods, with their references and hyperparameters.

    With NAMES, show the full documentation of those methods.
    """
    from ensemble_cli.citations import format_bibtex, get_method_references
    from ensemble_cli.methods.registry import get_method, list_methods

    methods = [get_method(name) for name in names] if names else list(list_methods().values())
    if not bibtex:
        for method in methods:
            click.echo(_format_method(method, full_docstring=bool(names)))
        return
    for method in methods:
        if not get_method_references(method.name):
            click.echo(f"Note: {method.name} is not a built-in method and has no reference.", err=True)
    click.echo(format_bibtex(method.name for method in methods), nl=False)


def _format_method(method: Method, *, full_docstring: bool) -> str:
    """Return the name, the docstring or its summary line, and the metadata of `method`."""
    import inspect
    import textwrap

    from ensemble_cli.citations import get_method_references
    from ensemble_cli.methods.parameters import format_hyperparameter

    fields = [
        *(("Reference", reference.format_text()) for reference in get_method_references(method.name)),
        ("Reconstructed", method.reconstruction),
        ("Parameters", "; ".join(format_hyperparameter(*item) for item in method.parameters.items())),
        ("Notes", ", ".join(_list_notes(method))),
    ]
    description = (inspect.getdoc(method.function) or "") if full_docstring else method.summary
    lines = [f"{method.name} (reconstructed)" if method.reconstruction else method.name]
    lines.append(textwrap.indent(description, "  "))
    if full_docstring:
        lines.append("")
    # A DOI must stay on one line.
    wrapper = textwrap.TextWrapper(_LINE_WIDTH, "  ", "    ", break_on_hyphens=False)
    lines += [wrapper.fill(f"{title}: {text}") for title, text in fields if text]
    return "\n".join(lines) + "\n"


def _list_notes(method: Method) -> list[str]:
    """List the requirements and capabilities of `method`."""
    from ensemble_cli.resources import EXTRA_BY_MODULE

    applies_by_note = {
        "needs the features": method.needs_features,
        "generates its own base clusterings from the features": method.ensemble_generator is not None,
        "accepts missing labels": method.accepts_missing_labels,
        "returns fuzzy memberships": method.fuzzy,
        "quadratic memory": method.quadratic_bytes > 0,
    }
    notes = [note for note, applies in applies_by_note.items() if applies]
    if method.requires:
        notes.append(f"needs the extra {EXTRA_BY_MODULE[method.requires]!r}")
    return notes
