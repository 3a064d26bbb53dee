"""Parsing and validation of configs."""

import json
import random
import re

import numpy as np
import pytest

from ensemble_cli.errors import InputError
from ensemble_cli.experiments.config.settings import read_config
from ensemble_cli.resources import CONFIG_DIRECTORY
from tests.experiments.fixtures import ALIAS_BOMB

MINIMAL_CONFIG = "datasets: [iris]\nmethods: [eac]\n"


def read_config_text(tmp_path, text):
    (tmp_path / "c.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_config(tmp_path / "c.yaml")


def test_all_problems_are_reported_together_with_line_numbers_and_suggestions(experiment):
    experiment.write_file(
        "study.yaml",
        """\
        datasets: [irys]
        methods:
          - name: lwea
            thetta: 0.4
          - ferc
        repeats: 0
        metrcs: [nmi]
        ensemble: {generators: [kmean]}
        """,
    )
    result = experiment.invoke_run()
    assert result.exit_code == 2
    heading, *lines = result.stderr.splitlines()
    assert "has 6 problems; nothing was run" in heading
    expected = {
        1: "'iris'?",
        4: "'theta'?",
        5: "'frec'?",
        6: ">= 1 and <= 1,000,000, got 0",
        7: "'metrics'?",
        8: "'kmeans'?",
    }
    for line, (line_number, fragment) in zip(lines, expected.items(), strict=True):
        assert line.startswith(f"  line {line_number}: ")
        assert fragment in line
    assert not experiment.output_directory.exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "`datasets` needs at least one entry"),
        ("- iris", "a config is a mapping"),
        (MINIMAL_CONFIG + "seed: 1\nseed: 2", "line 4: 'seed' is given twice, first on line 3"),
        (MINIMAL_CONFIG + "ensemble:\n\tsize: 3", "line 4: .*tab"),
        (MINIMAL_CONFIG + "seed: !!python/name:builtins.int 3", "tags such as"),
        (MINIMAL_CONFIG + "---\nseed: 1", "single document"),
        (MINIMAL_CONFIG + "repeats: true", "must be an integer"),
        (MINIMAL_CONFIG + "repeats: 2.5", "must be an integer"),
        (MINIMAL_CONFIG + "alpha: .nan", "`alpha` must be a number"),
        (MINIMAL_CONFIG + "time_limit: 1e999", "must be a number"),
        (MINIMAL_CONFIG + "test: wilcox", "'wilcoxon'"),
        (MINIMAL_CONFIG + "reference: frec", "reference.*'frec'"),
        ("datasets: [iris]\nmethods: [base]\nreference: base", "reference.*none to choose from"),
        (MINIMAL_CONFIG + "seed: [1, 2]", "`seed` must be an integer .*got a list"),
        (MINIMAL_CONFIG + "headings: {eca: EAC}", "Did you mean 'eac'"),
        (MINIMAL_CONFIG + "headings: {eac: $x}", r"unpaired \$"),
        (MINIMAL_CONFIG + "metrics: [nmi, nmi]", "listed twice"),
        (MINIMAL_CONFIG + "ensemble: {size: 1}", "`size` must be an integer >= 2"),
        (MINIMAL_CONFIG + "ensemble: {size: 10001}", "<= 10,000, got 10001"),
        (MINIMAL_CONFIG + "ensemble: {clusters: [9, 3]}", r"\[minimum, maximum\]"),
        (MINIMAL_CONFIG + "ensemble: {pool: p.csv}", "belongs to one dataset"),
        (MINIMAL_CONFIG + "repeats: 999999\nensemble: {size: [2, 3]}", "1,999,998 runs"),
        (MINIMAL_CONFIG + "#" * 200_000, "200,000 bytes"),
        (MINIMAL_CONFIG + "seed: " + "[" * 5000, "nested"),
        (f"name: &a {'x' * 9000}\nmetrics: [{'*a, ' * 200}]", "aliases expanded"),
        (ALIAS_BOMB, "aliases expanded"),
        (MINIMAL_CONFIG + "seed: &a [*a]", "nested"),
        ("name: caf\xe9".encode("cp1252"), "UTF-8"),
        ("datasets: [iris, iris]\nmethods: [eac]", "'iris' is listed twice"),
        ("datasets: [{name: a, path: gone.csv}]\nmethods: [eac]", "no file .*gone.csv"),
        ("datasets: [iris]\nmethods: [eac, eac]", "'eac' is listed twice"),
        ("datasets: [iris]\nmethods: [{name: lwea, theta: true}]", "theta"),
        ("datasets: [iris]\nmethods: [{name: lwea, theta: []}]", "at least one"),
        (
            f"datasets: [iris]\nmethods: [{{name: lwea, a: {[*range(99)]}, b: {[*range(99)]}}}]",
            "1,000 methods at most",
        ),
        (
            f"datasets: [iris]\nmethods: [{{name: x, a: &a {[*range(99)]}, b: *a, tune: {{c: []}}}}]",
            "1,000 methods at most",
        ),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_an_invalid_config_raises_with_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_config_text(tmp_path, text)


def test_scalars_are_parsed_without_the_implicit_conversions_of_pyyaml(tmp_path):
    (tmp_path / "d.csv").touch()
    config = read_config_text(
        tmp_path,
        """
        name: 007
        seed: 010
        datasets: [&d {name: no, path: d.csv, label: 1.50}, {<<: *d, name: null}]
        methods: [{name: lwea, theta: 1e-4}]
        """,
    )
    assert (config.name, config.seed) == ("007", 10)
    assert [(entry.name, entry.label_column) for entry in config.datasets] == [
        ("no", "1.50"),
        ("null", "1.50"),
    ]
    assert config.methods[0].info.parameters["theta"] == 0.0001


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_byte_order_marks_and_crlf_do_not_change_a_config(tmp_path, encoding):
    content = MINIMAL_CONFIG.replace("\n", "\r\n").encode(encoding)
    assert read_config_text(tmp_path, content) == read_config_text(tmp_path, MINIMAL_CONFIG)


def test_parameter_lists_expand_to_labelled_variants():
    methods = [
        {"name": "lwea", "theta": [0.2, 0.4], "linkage": ["single", "average"]},
        "eac",
        {"name": "eac", "linkage": "single"},
        {"name": "lwgp", "theta": 0.3},
        {"name": "lwgp", "theta": np.float64(0.5), "label": "wide"},
    ]
    config = read_config({"datasets": ["iris"], "methods": methods, "repeats": np.int64(2)})
    assert [method.label for method in config.methods] == [
        "lwea(theta=0.2, linkage=single)",
        "lwea(theta=0.2, linkage=average)",
        "lwea(theta=0.4, linkage=single)",
        "lwea(theta=0.4, linkage=average)",
        "eac",
        "eac(linkage=single)",
        "lwgp",
        "wide",
    ]
    assert config.methods[2].info.parameters == {"theta": 0.4, "linkage": "single"}


def test_to_dict_round_trips_through_json():
    resolved = read_config("fcesqp_uci").to_dict()
    assert read_config(json.loads(json.dumps(resolved))).to_dict() == resolved


@pytest.mark.parametrize(
    ("name", "datasets", "repeats", "sizes", "scaling"),
    [
        ("frec_uci", 10, 100, [100], "zscore"),
        ("fcesqp_uci", 13, 40, [10], "none"),
        ("fcesqp_phi", 12, 40, [10], "none"),
        ("frec_sizes", 10, 100, [*range(10, 101, 10)], "zscore"),
        ("frec_deep", 10, 3, [100], "zscore"),
    ],
)
def test_shipped_configs_follow_the_published_protocols(name, datasets, repeats, sizes, scaling):
    if name == "frec_deep":
        pytest.importorskip("torch")
    config = read_config(name)
    protocol = len(config.datasets), config.repeats, config.ensemble.sizes, config.ensemble.scaling
    assert protocol == (datasets, repeats, sizes, scaling)


_SEED_CONFIG = b"""name: s
datasets: [iris, {name: a, uci: 5, label: c, transpose: no}, {path: c.yaml, pool: c.yaml}]
ensemble: {size: [2, 5], generators: [fcm, {estimator: no_such.Thing, a: 1}], clusters: [k, sqrt_n]}
methods:
  - &m {name: lwea, theta: [0.1, 1e-2], label: L}
  - {<<: *m, theta: 3}
  - {name: own, function: "no_such.py:f"}
  - {name: eac, tune: {linkage: [single, average]}, ensemble: {clusters: k, scaling: none}}
  - {name: lwgp, per_dataset: {iris: {theta: 1}}}
  - {name: other, command: [sh, c.yaml, "{input}", {output}], depth: 1}
  - base
metrics: [nmi, {name: m, function: math.dist, lower_is_better: yes}]
rows: [10, 20]
headings: {iris: $I$}
reference: L
alpha: 0.1
"""
_FUZZ_TOKENS = [
    *rb"""[ ] { } : , - &a *a *m <<: ? | > ' " !!set ~ # % --- 1e999 -1 0 .inf no 9999999999999999999999
    [] {} "\0" "\ud800" "\U99999999" name: path: uci: estimator: function: label: size: tune: command:
    .py . .. / base""".split(),
    *[b"\n", b"\t", b" ", b": ", b"\n  - ", b"\xff", b"\0", "数据".encode(), b"x" * 300, b"9" * 5000],
]


def count_rejected_mutations(tmp_path, seed, n_rounds):
    """Mutate configs at random. Each must give a JSON-serializable config or an encodable InputError."""
    rng = random.Random(seed)
    sources = [_SEED_CONFIG, (CONFIG_DIRECTORY / "quickstart.yaml").read_bytes()]
    n_rejected = 0
    for _ in range(n_rounds):
        parts = re.split(rb"([\s,\[\]{}]+|: )", rng.choice(sources))
        for _ in range(rng.randint(1, 3)):
            index = rng.randrange(len(parts))
            if rng.random() < 0.8:  # mostly a token and not a separator, which keeps the YAML well formed
                index -= index % 2
            parts[index] = rng.choice(
                [rng.choice(_FUZZ_TOKENS), rng.choice(parts), parts[index] + rng.choice(_FUZZ_TOKENS)]
            )
        try:
            json.dumps(read_config_text(tmp_path, b"".join(parts)).to_dict(), allow_nan=False)
        except InputError as error:
            n_rejected += bool(str(error).encode())
    return n_rejected


@pytest.mark.parametrize("n_rounds", [150, pytest.param(20_000, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_a_mutated_config_raises_nothing_but_input_error(tmp_path, n_rounds):
    assert 0 < count_rejected_mutations(tmp_path, 0, n_rounds) < n_rounds
