"""Running or resuming an experiment."""

import pickle
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from os import PathLike, environ
from pathlib import Path

from ensemble_cli.errors import InputError
from ensemble_cli.experiments.config.selection import select_runs
from ensemble_cli.experiments.config.settings import Config, ConfigSource, read_config
from ensemble_cli.experiments.execution.dask_cluster import DaskExecutor, connect_to_scheduler
from ensemble_cli.experiments.execution.fork_server import start_fork_server
from ensemble_cli.experiments.execution.manifest import build_manifest
from ensemble_cli.experiments.execution.run_result import RunResult
from ensemble_cli.experiments.execution.warm_up import WarmUpPlan
from ensemble_cli.experiments.execution.worker import WorkerSetup
from ensemble_cli.experiments.execution.worker_pool import WorkerPool
from ensemble_cli.experiments.plan import Plan, WorkUnit, build_plan
from ensemble_cli.experiments.pools import limit_ensemble_size, read_pools
from ensemble_cli.experiments.prepared_datasets import PreparedDataset, load_datasets
from ensemble_cli.experiments.store.reader import MANIFEST_FILE, load_results
from ensemble_cli.experiments.store.results import DatasetInfo, Results
from ensemble_cli.experiments.store.schema import METRIC_FAILED_FLAG, RunRecord
from ensemble_cli.experiments.store.writer import ResultsStore, check_results_directory, open_store
from ensemble_cli.messages import Parameter
from ensemble_cli.numerics.threads import count_available_cores
from ensemble_cli.outputs import sanitize_file_stem
from ensemble_cli.progress import get_progress_listener, report_note, report_problem
from ensemble_cli.validation import validate_integer


def run_experiment(
    config: ConfigSource,
    *,
    out: str | PathLike[str] | None = None,
    jobs: int | None = None,
    repeats: int | None = None,
    datasets: Sequence[str] = (),
    methods: Sequence[str] = (),
    redo: Sequence[str] = (),
    data_dir: str | PathLike[str] | None = None,
    offline: bool = False,
    scheduler: str | None = None,
) -> Results:
    """Compute the runs of `config` that `out` lacks, and return all that it then holds.

    Progress goes to the listener of `ensemble_cli.progress`.

    Parameters
    ----------
    config : str, path-like or dict
        A YAML file, the name of a shipped config, or the content of a config.
    out : str or path-like, optional
        The results directory. The default is ``results/<name>``.
    jobs : int, optional
        The number of worker processes. The default is one per core.
    repeats : int, optional
        The number of repeats to run, in place of the config's.
    datasets, methods : sequence of str, optional
        Run only these. Stored runs of the others are kept.
    redo : sequence of str, optional
        Methods to run again despite their stored runs.
    data_dir : str or path-like, optional
        A directory of ``<name>.csv`` files, searched first. The default is ``ENSEMBLE_DATA_DIR``.
    offline : bool, default=False
        Never download a dataset.
    scheduler : str, optional
        The address of a Dask scheduler, on whose cluster the runs are computed.

    Returns
    -------
    results : Results
        A failed run or an unavailable dataset is recorded here, and does not raise.
    """
    if not scheduler:
        start_fork_server()
    data_directory = _resolve_data_directory(data_dir)
    settings = read_config(config, data_directory)
    pools = read_pools(settings)
    settings = limit_ensemble_size(settings, pools)
    selection = select_runs(settings, datasets, methods, repeats, redo)
    n_workers = count_available_cores() if jobs is None else validate_integer("jobs", jobs, minimum=1)
    directory = Path("results", sanitize_file_stem(settings.name)) if out is None else Path(out)
    check_results_directory(directory)
    serialized_config = pickle.dumps(settings)

    previous_results = load_results(directory) if (directory / MANIFEST_FILE).exists() else None
    stored_infos = _find_unchanged_datasets(previous_results, settings) if previous_results else {}
    loaded = load_datasets(
        settings, pools, selection.datasets, stored_infos, data_dir=data_directory, offline=offline
    )
    max_repeats = max(settings.repeats, selection.n_repeats)
    if previous_results and previous_results.config["repeats"] == settings.repeats:
        max_repeats = max(max_repeats, previous_results.repeats)  # keeps those that `repeats` once added

    with ExitStack() as stack:
        client = stack.enter_context(connect_to_scheduler(scheduler)) if scheduler else None
        store = stack.enter_context(open_store(directory))
        plan = build_plan(settings, selection, loaded, store, max_repeats)
        store.write_manifest(
            build_manifest(settings, loaded.infos, plan, previous_results, is_local=not client)
        )
        if client:
            batches = DaskExecutor(client, settings, serialized_config, loaded.prepared).run_units(plan.units)
        else:
            batches = _run_locally(
                settings, serialized_config, plan.units, loaded.prepared, n_workers, directory
            )
        _store_results(stack.enter_context(closing(batches)), plan, loaded.prepared, store)
        return load_results(directory)


def _resolve_data_directory(data_dir: str | PathLike[str] | None) -> Path | None:
    """Return `data_dir` or else ENSEMBLE_DATA_DIR, which must be a directory if it is set."""
    if not (path := data_dir or environ.get("ENSEMBLE_DATA_DIR")):
        return None
    if not Path(path).is_dir():
        raise InputError(
            t"there is no data directory {path}. Correct {Parameter('data_dir')} or ENSEMBLE_DATA_DIR.",
            parameter="data_dir",
            value=path,
        )
    return Path(path)


def _find_unchanged_datasets(previous_results: Results, config: Config) -> dict[str, DatasetInfo]:
    """Return the stored description of each dataset whose entry in the config is unchanged."""
    names = {entry.name for entry in config.datasets if entry.fields in previous_results.config["datasets"]}
    return {info.name: info for info in previous_results.datasets if info.name in names}


def _run_locally(
    config: Config,
    serialized_config: bytes,
    units: list[WorkUnit],
    datasets: dict[str, PreparedDataset],
    n_workers: int,
    lock_directory: Path,
) -> Generator[list[RunResult]]:
    """Yield batches of results from worker processes on this machine."""
    labels = {task.method for unit in units for task in unit.tasks if not task.is_rescoring}
    setup = WorkerSetup(serialized_config, WarmUpPlan.from_config(config, labels), lock_directory.absolute())
    with closing(WorkerPool(config, n_workers, setup)) as pool:
        yield from pool.run_units(units, datasets)


def _store_results(
    batches: Iterable[list[RunResult]], plan: Plan, datasets: dict[str, PreparedDataset], store: ResultsStore
) -> None:
    """Store each result as it arrives. Report the progress, and the first failure of each kind."""
    tasks = [task for unit in plan.units for task in unit.tasks]
    work_by_key = {
        task.key: unit.point.n_rows or datasets[unit.dataset].n_rows
        for unit in plan.units
        for task in unit.tasks
    }
    listener = get_progress_listener()
    listener.on_runs_planned(len(tasks), sum(work_by_key[task.key] for task in tasks))
    reuse_note = f" Stored and reused: {plan.n_reused:,}." if plan.n_reused else ""
    report_note(f"Runs to make: {len(tasks):,}.{reuse_note}")
    if n_rescored := sum(task.is_rescoring for task in tasks):
        report_note(f"Of these, {n_rescored:,} only have their stored labels scored again.")

    reported_subjects = set()
    for results in batches:
        for result in results:
            store.append_run(result.record, result.packed_labels, result.sources)
            for subject, cause in _iter_failures(result.record):
                if subject not in reported_subjects:
                    reported_subjects.add(subject)
                    report_problem(f"{subject}: {cause}")
        listener.on_runs_finished(len(results), sum(work_by_key[result.record["key"]] for result in results))


def _iter_failures(record: RunRecord) -> Iterator[tuple[str, str]]:
    """Yield the subject and the cause of a failure of the run, and of one of its metrics."""
    if "error" in record:
        yield f"{record['method']} failed on {record['dataset']}", record["error"]
    if METRIC_FAILED_FLAG in record.get("flags", {}):
        yield f"A metric failed on {record['dataset']}", record["flags"][METRIC_FAILED_FLAG]
