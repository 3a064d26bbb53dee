"""`ensemble check`: compare stored results with the pinned results and the published tables."""

from pathlib import Path

import click

from ensemble_cli.cli.view_options import EXISTING_DIRECTORY, add_directory_argument
from ensemble_cli.errors import InputError
from ensemble_cli.messages import Message, Parameter


@click.command("check")
@add_directory_argument
@click.option("--against", type=EXISTING_DIRECTORY, help="Compare with these results, not the pinned ones.")
@click.option(
    "--exact/--no-exact",
    default=None,
    help="Allow no drift at all, or the tolerance for another machine.  "
    "[default: exact if the processor and the library versions are the same]",
)
@click.option("--partial", is_flag=True, help="Do not fail for what is pinned but was not run.")
@click.option("--published-only", is_flag=True, help="Only compare with the papers' tables.")
def command(
    directory: Path, against: Path | None, exact: bool | None, partial: bool, published_only: bool
) -> None:
    """Compare results with the pinned and published ones.

    DIR is an experiment's results directory, or contains several. The default is results/. The pinned
    results are those in results/pinned/<name>, or else the shipped ones. The exit status is 1 if a cell has
    drifted or the config has lost something that is pinned, and 2 if nothing could be compared. A
    disagreement with a paper is only reported.
    """
    from ensemble_cli.experiments.analysis.regression import run_regression_check
    from ensemble_cli.experiments.analysis.view import load_experiments
    from ensemble_cli.reports.check import build_check_document, format_verdict
    from ensemble_cli.reports.tables.formats.text import render_text

    experiments = load_experiments(directory)
    if published_only:
        click.echo(render_text([build_check_document(results) for results in experiments]), nl=False)
        return

    all_checks = [
        (results, run_regression_check(results, against, exact=exact, partial=partial))
        for results in experiments
    ]
    # If no check is applicable, all are reported with their reasons.
    checks = [(results, check) for results, check in all_checks if check.is_applicable] or all_checks
    if n_skipped := len(all_checks) - len(checks):
        note = f"Skipping {n_skipped} of the experiments, which are pinned or have no pinned counterpart."
        click.echo(note, err=True)
    click.echo(render_text([build_check_document(results, check) for results, check in checks]), nl=False)
    if any(check.failures for _, check in checks):
        click.echo("If the differences are intended, pin a complete run with `ensemble pin`.", err=True)
        raise SystemExit(1)

    reasons = [
        f"{results.directory} was {format_verdict(check)}" for results, check in checks if check.skip_reason
    ]
    if reasons:
        advice = (
            t"Keep reference results with `ensemble pin`, and check a run into a new directory. Or pass "
            t"{Parameter('against', 'DIR')} or {Parameter('published_only')}."
        )
        raise InputError(Message.join("\n", [*reasons, advice]))
