"""The scikit-learn estimators, and experiments from Python."""

import inspect
import pickle
import re
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import sparse
from scipy.special import entr
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from ensemble_cli import FCESQP, FREC, ConsensusClustering, InputError, load_results, run_experiment
from ensemble_cli.cli.main import main
from ensemble_cli.clustering import analysis
from ensemble_cli.estimators.base import BaseClusterer
from ensemble_cli.methods.fuzzy import fcesqp, frec
from ensemble_cli.methods.registry import get_method
from tests.clustering.tables import make_separated_blobs
from tests.methods.test_frec import compute_reference_degrees
from tests.partitions import is_same_partition

POINTS, TRUTH = make_separated_blobs()


def run_scikit_learn_check(estimator, check, monkeypatch):
    """Run `check`. Two of them take any estimator with `predict_proba` for a classifier of four classes."""
    if check.func.__name__ in ("check_estimator_sparse_array", "check_estimator_sparse_matrix"):
        monkeypatch.delattr(BaseClusterer, "predict_proba")
    check(estimator)


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([ConsensusClustering()])
def test_the_default_estimator_passes_the_checks_of_scikit_learn(estimator, check, monkeypatch):
    run_scikit_learn_check(estimator, check, monkeypatch)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([FREC(), FCESQP()])
def test_the_other_estimators_pass_the_checks_of_scikit_learn(estimator, check, monkeypatch):
    run_scikit_learn_check(estimator, check, monkeypatch)


@pytest.mark.parametrize("estimator_class", [ConsensusClustering, FREC, FCESQP])
def test_a_pickled_pipeline_predicts_new_rows(estimator_class):
    pipeline = make_pipeline(PCA(3), estimator_class(np.int64(3), scaling="none", random_state=np.int32(1)))
    labels = pipeline.fit_predict(POINTS[:100])
    predicted = pickle.loads(pickle.dumps(pipeline)).predict(POINTS)
    assert (predicted[:100] == labels).all()
    assert is_same_partition(predicted, TRUTH)


def test_k_is_selected_when_it_is_not_given():
    model = ConsensusClustering().fit(POINTS)
    assert (model.n_clusters_, model.structure_found_) == (3, True)
    assert model.evidence_.set_index("k")["supported"][3]
    noise = np.random.default_rng(0).uniform(size=(200, 3))
    assert (model.fit(noise).n_clusters_, model.structure_found_) == (1, False)


def test_prediction_downweights_the_noise_features_too():
    points, truth = make_separated_blobs((90, 70, 60, 50), n_features=2)
    table = np.hstack([points, np.random.default_rng(1).normal(size=(270, 60))])
    model = ConsensusClustering().fit(table[:220])
    assert any("60 of the 62 columns" in note for note in model.notes_)
    assert is_same_partition(model.predict(table), truth)


def test_a_dataframe_may_hold_ids_text_and_missing_cells():
    frame = pd.DataFrame(POINTS, columns=list("abcd")).assign(
        id=range(125), kind=np.array(list("xyz"))[TRUTH]
    )
    frame.loc[5, "a"] = np.nan
    model = ConsensusClustering(3).fit(frame)
    assert is_same_partition(model.labels_, TRUTH)
    assert any("'id'" in note for note in model.notes_)
    assert (model.predict(frame.iloc[:7, ::-1]) == model.labels_[:7]).all()
    with pytest.warns(UserWarning, match="feature names"):
        assert (model.predict(frame.to_numpy()) == model.labels_).all()
    with pytest.raises(InputError, match="'b'"):
        model.predict(frame.drop(columns="b"))


@pytest.mark.parametrize("method", ["kmeans", "monti"])
def test_confidence_and_prediction_work_without_the_default_ensemble(method):
    model = ConsensusClustering(3, method=method).fit(POINTS)
    assert is_same_partition(model.predict(POINTS + 0.01), TRUTH)
    assert model.confidence_.mean() > 0.9


def test_hyperparameters_come_from_the_method_signature_and_reach_the_method():
    assert set(get_method("frec").parameters) < set(FREC().get_params())
    sharp, flat = (clone(FCESQP(3)).set_params(phi=phi).fit(POINTS).memberships_ for phi in (0.05, 5.0))
    assert np.abs(sharp - flat).max() > 1e-3
    with pytest.raises(InputError, match="Did you mean 'phi'"):
        FCESQP(phii=1)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (FREC(0), "`n_clusters` must be"),
        (FREC(126), "`n_clusters` must be"),
        (FREC(2.5), "`n_clusters` must be"),
        (FREC(3, ensemble_size=1), "at least 2"),
        (FREC(3, t_norm="max"), "t_norm"),
        (FCESQP(3, ensemble_size=0), "ensemble_size"),
        (ConsensusClustering(scaling="z-score"), "Did you mean 'zscore'"),
        (ConsensusClustering(method="lwea", method_params={"theta": -1}), "theta"),
    ],
)
def test_fit_names_an_invalid_parameter(model, expected):
    with pytest.raises(InputError, match=expected):
        model.fit(POINTS)


def test_an_experiment_returns_a_dataframe_and_warns_of_a_missing_dataset(tmp_path):
    config = {"datasets": ["iris", "galaxy"], "methods": ["eac"], "repeats": 2, "ensemble": {"size": 5}}
    with pytest.warns(UserWarning, match="galaxy is missing"):
        runs = run_experiment(config, out=tmp_path, jobs=1)
    with pytest.warns(UserWarning, match="galaxy is missing"):
        pd.testing.assert_frame_equal(load_results(tmp_path), runs)
    assert runs.query("method == 'eac'")[["dataset", "repeat", "status"]].to_numpy().tolist() == [
        ["iris", 0, "ok"],
        ["iris", 1, "ok"],
    ]


def test_noise_features_do_not_mask_the_clusters_when_k_is_given():
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 4, 240)
    points = rng.normal(size=(240, 300))
    points[:, :2] += 12 * np.c_[truth // 2, truth % 2]
    labels = ConsensusClustering(4).fit_predict(points)
    assert len(set(zip(labels, truth, strict=True))) == 4


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_masked_cells_are_missing_and_a_row_without_values_is_unassigned():
    mask = np.random.default_rng(0).random(POINTS.shape) < 0.05
    mask[7] = True
    masked = np.ma.masked_array(np.where(mask, 1e6, POINTS), mask)
    model = ConsensusClustering(3).fit(masked)
    assert (model.labels_[7], model.confidence_[7], model.n_clusters_) == (-1, 0, 3)
    assert is_same_partition(np.delete(model.labels_, 7), np.delete(TRUTH, 7))
    assert model.predict(masked).tolist() == model.labels_.tolist()
    assert model.assign(np.full((1, 4), np.nan)).iloc[0].tolist() == [-1, 0, True, np.nan]


@pytest.mark.parametrize("estimator_class", [ConsensusClustering, FREC])
def test_a_dict_of_tables_is_joined_by_index(estimator_class):
    frame = pd.DataFrame(POINTS, [f"s{row}" for row in range(len(POINTS))])
    tables = {"first": frame.iloc[1:, :3], "second": frame.iloc[::-1, 1:]}
    model = pickle.loads(pickle.dumps(estimator_class(3).fit(tables)))
    assert model.row_ids_.tolist() == [*frame.index[1:], "s0"]
    assert is_same_partition(model.labels_, np.roll(TRUTH, -1))
    assigned = model.assign(dict(reversed(tables.items())))
    assert assigned["cluster"][model.row_ids_].tolist() == model.labels_.tolist()


def test_type_parameters_are_applied_and_named_as_keywords_in_errors():
    frame = pd.DataFrame(POINTS, columns=list("abcd")).assign(size=np.array(["S", "L", "M"])[TRUTH])
    frame.loc[0, "a"] = -5000
    model = ConsensusClustering(3, missing_values={"a": -5000}, ordinal={"size": list("SML")}).fit(frame)
    assert "Found 1 missing value: 'a'." in model.notes_
    assert any("1 ordinal" in note for note in model.notes_)
    with pytest.raises(InputError, match="`feature_types` must be"):
        model.set_params(feature_types="nominal").fit(frame)


def test_bootstrap_tables_and_the_p_value_are_attributes():
    model = ConsensusClustering(n_bootstrap=2, k_range=(2, 4)).fit(POINTS)
    assert model.p_value_ <= 0.05
    assert model.bootstrap_["clusters"].query("k == 3")["jaccard"].tolist() == [1, 1, 1]
    with pytest.raises(InputError, match="`n_bootstrap` must be"):
        model.set_params(n_bootstrap=-1).fit(POINTS)


@pytest.mark.parametrize(
    ("keyword", "value"),
    [("n_clusters", 0), ("n_clusters", 126), ("n_resamples", 5), ("random_state", -1), ("n_jobs", 0)],
)
def test_an_error_carries_the_keyword_and_the_value(keyword, value):
    with pytest.raises(InputError, match=f"`{keyword}` must be") as raised:
        ConsensusClustering(**{keyword: value}).fit(POINTS)
    assert (raised.value.parameter, raised.value.value) == (keyword, value)


def test_too_few_rows_to_select_k_advises_n_clusters():
    with pytest.raises(InputError, match="Give `n_clusters`"):
        FREC().fit(POINTS[:5])


@pytest.mark.parametrize("estimator_class", [ConsensusClustering, FREC])
def test_notes_and_warnings_advise_only_the_keywords_of_the_estimator(estimator_class):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(POINTS, columns=list("abcd")).assign(
        zip_code=rng.integers(10_000, 10_020, 125), target=TRUTH
    )
    with pytest.warns(UserWarning, match="'target'") as caught:
        model = estimator_class(3).fit(frame)
    text = " ".join([*model.notes_, *(str(warning.message) for warning in caught)])
    assert "`categorical" in text
    for unavailable in "--", "id_column", "label_column":
        assert unavailable not in text


@pytest.mark.parametrize("estimator_class", [ConsensusClustering, FREC, FCESQP])
def test_the_docstring_describes_every_parameter(estimator_class):
    parameters_section = inspect.getdoc(estimator_class).partition("\nAttributes\n")[0]
    documented = re.findall(r"^(\w+) : ", parameters_section, re.MULTILINE)
    assert documented == list(inspect.signature(estimator_class).parameters)


@pytest.fixture(params=["pandas", "polars", "lazy polars", "Arrow table", "Arrow record batch"])
def make_frame(request):
    """A function that builds a data frame of each library from a dict of lists."""
    if request.param == "pandas":
        return pd.DataFrame
    if "polars" in request.param:
        polars = pytest.importorskip("polars")
        return polars.LazyFrame if "lazy" in request.param else polars.DataFrame
    pyarrow = pytest.importorskip("pyarrow")
    return pyarrow.table if "table" in request.param else pyarrow.record_batch


def test_any_data_frame_is_a_table_whose_columns_are_matched_by_name(make_frame):
    columns = {name: values.tolist() for name, values in zip("abcd", POINTS.T, strict=True)}
    columns["a"][5] = None
    columns |= {"kind": ["xyz"[label] for label in TRUTH], "label": [index % 2 for index in range(125)]}
    with pytest.warns(UserWarning, match="ground truth: 'label'"):
        model = ConsensusClustering(3).fit(make_frame(columns))
    assert is_same_partition(model.labels_, TRUTH)
    assert model.feature_names_in_.tolist() == list(columns)
    reordered = make_frame({name: columns[name] for name in ["kind", *"dcba"]})
    assert np.array_equal(model.predict(reordered), model.labels_)
    assert np.array_equal(model.assign(reordered)["cluster"], model.labels_)
    with pytest.raises(InputError, match=r"lack columns .* 'a'"):
        model.predict(make_frame({name: columns[name] for name in ["kind", *"bcd", "label"]}))


def test_vector_columns_are_features_unless_they_are_ignored(make_frame):
    noise = (1000 * np.random.default_rng(0).normal(size=(125, 30))).tolist()
    columns = {"embedding": [None, *POINTS[1:].tolist()], "noise": noise}
    for ignore in ["noise"], [1]:
        model = ConsensusClustering(3, ignore=ignore, feature=["embedding"]).fit(make_frame(columns))
        assert is_same_partition(model.labels_[1:], TRUTH[1:])
        assert any("Found 4 missing values" in note for note in model.notes_)
    assert np.array_equal(model.predict(make_frame(columns))[1:], model.labels_[1:])
    assert model.predict(make_frame({"embedding": [None]})).tolist() == [-1]


@pytest.mark.parametrize(
    "X",
    [
        None,
        "table.csv",
        {"a": [1, 2]},
        POINTS[:, 0],
        POINTS[:0],
        POINTS + 1j,
        np.where(POINTS > 3, np.inf, POINTS),
        [[1, 2], [3]],
        [["a", "b", "c", "d"]] * 5,
        [[10**400, 1, 1, 1]] * 5,
        np.array([[{}, 1, 1, 1]] * 5),
        pd.DataFrame(),
        pd.DataFrame({"a": [1, 2, 3], 0: [3, 1, 2]}),
    ],
)
def test_invalid_data_raises_input_error(X):
    model = ConsensusClustering(3).fit(POINTS)
    for method in model.predict, model.assign, model.fit:
        with pytest.raises(InputError):
            method(X)


def test_wrong_feature_count_raises_input_error():
    with pytest.raises(InputError, match="X has 3 features"):
        ConsensusClustering(3).fit(POINTS).predict(POINTS[:, :3])


@pytest.mark.parametrize(("keyword", "value"), [("method", ["eac"]), ("method_params", "theta=1")])
def test_parameter_of_a_wrong_type_raises_input_error(keyword, value):
    with pytest.raises(InputError, match=f"`{keyword}` must be"):
        ConsensusClustering(3, **{keyword: value}).fit(POINTS)


@pytest.mark.parametrize("scope", ["all", "cluster"])
def test_reliabilities_match_the_dense_calculation(scope):
    model = FREC(3, ensemble_size=4, t_norm="product", scope=scope).fit(POINTS)
    degrees = compute_reference_degrees(
        POINTS, model.ensemble_.labels, "product", "gaussian", scope == "cluster"
    )
    assert model.ensemble_.labels.shape == (125, 4)
    assert np.ptp(degrees) > 0.05
    np.testing.assert_allclose(model.reliabilities_, 1 - np.array(degrees), atol=1e-6)


@pytest.mark.parametrize(
    "params", [{}, {"scope": "cluster"}, {"reliabilities": "sampled"}, {"similarity": "triangular"}]
)
@pytest.mark.filterwarnings("ignore:.*estimated")
def test_reliabilities_are_the_weights_of_the_spectral_cut(monkeypatch, params):
    monkeypatch.setattr(frec, "compute_spectral_cut", cut := Mock(wraps=frec.compute_spectral_cut))
    points = np.random.default_rng(0).normal(size=(1500, 2))
    model = FREC(3, ensemble_size=3, random_state=None, **params).fit(points)
    ensemble, _, _, weights = cut.call_args.args
    restored = pickle.loads(pickle.dumps(model)).set_params(t_norm="minimum")
    assert np.array_equal(restored.ensemble_.labels, ensemble.labels)
    assert np.array_equal(restored.reliabilities_, weights)


def test_dependabilities_match_the_equations_and_are_the_weights_of_the_method(monkeypatch):
    monkeypatch.setattr(fcesqp, "build_product_wfco", build_wfco := Mock(wraps=fcesqp.build_product_wfco))
    model = FCESQP(3, ensemble_size=4, phi=0.7).fit(POINTS)
    members = [model.ensemble_.memberships(member).T for member in range(4)]
    expected = []
    for member in members:
        for cluster in member:
            undependability = 0
            for other in (each for each in members if each is not member):
                distances = np.abs(other - cluster).sum(axis=1)
                acceptabilities = (125 - distances) / (125 + distances)  # Eq. 10
                undependability += entr(acceptabilities / acceptabilities.sum()).mean()  # Eq. 11 to 13
            expected.append(np.exp(-undependability / (4 * 0.7)))  # Eq. 14
    np.testing.assert_allclose(model.dependabilities_, expected)
    assert np.array_equal(model.dependabilities_, build_wfco.call_args.args[1])


@pytest.mark.parametrize(
    ("estimator_class", "name"), [(FREC, "reliabilities_"), (FCESQP, "dependabilities_")]
)
def test_cluster_weights_follow_the_latest_fit(estimator_class, name):
    model = estimator_class(3, ensemble_size=3)
    assert not hasattr(model, name)
    for n_clusters in 3, 1:
        model.set_params(n_clusters=n_clusters).fit(POINTS)
        assert getattr(model, name).shape == (model.ensemble_.n_clusters,)


def test_each_offered_partition_is_predicted_without_refitting():
    points = np.random.default_rng(0).normal(size=(90, 3))
    model = ConsensusClustering().fit(points)
    assert (model.n_clusters_, model.stability_) == (1, None)
    assert len(model.levels_) > 1
    for k, labels in model.levels_.items():
        np.testing.assert_array_equal(model.predict(points, n_clusters=k), labels)
        np.testing.assert_array_equal(model.assign(points, n_clusters=k)["cluster"], labels)
    with pytest.raises(InputError, match="`n_clusters` must be an integer"):
        model.predict(points, n_clusters="2")


@pytest.mark.parametrize("method", ["auto", "kmeans"])
def test_probabilities_sum_to_one_and_are_highest_for_the_predicted_label(method):
    points = np.random.default_rng(0).normal(size=(300, 2))
    model = ConsensusClustering(12, method=method, max_depth=1).fit(points)
    assert (model._model.overrides is None) == (method == "auto")
    probabilities = model.predict_proba(np.vstack([points, np.full(2, np.nan)]))
    assert probabilities.sum(axis=1) == pytest.approx([1] * 300 + [0])
    np.testing.assert_array_equal(probabilities[:300].argmax(axis=1), model.labels_)
    highest = model.predict_proba(sparse.coo_array(np.linspace([-2, -1], [2, 1], 200))).max(axis=1)
    assert highest.min() < 0.6 < 0.9 < highest.max()


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("convert", [np.float32, sparse.csc_matrix])
def test_an_anndata_gives_the_result_of_its_file(convert, tmp_path):
    anndata = pytest.importorskip("anndata")
    obs = pd.DataFrame(
        {"batch": (TRUTH + 1).astype(str), "dose": pd.Categorical.from_codes(TRUTH, ["z", "a", "m"], True)},
        index=[f"cell{row}" for row in range(len(TRUTH))],
    )
    data = anndata.AnnData(convert(POINTS), obs, pd.DataFrame(index=list("wxyz")))
    model = ConsensusClustering(describe=["batch"], feature=["dose"], ignore=["w"]).fit(data)
    model.save(tmp_path / "python", report=False)
    assert data.obs["batch"].dtype != "category"
    data.write_h5ad(path := tmp_path / "t.h5ad")
    options = "--describe batch --feature dose --ignore w --no-report --out"
    CliRunner().invoke(main, ["cluster", str(path), *options.split(), str(tmp_path)], catch_exceptions=False)
    for name in "labels.csv", "profiles.csv", "model.npz":
        assert (tmp_path / "python" / name).read_bytes() == (tmp_path / name).read_bytes()
    expected = pd.Series(model.labels_, data.obs_names, name="cluster")
    for rows in data[::2, ::-1], anndata.read_h5ad(path, backed="r"):
        pd.testing.assert_series_equal(model.assign(rows)["cluster"], expected[rows.obs_names])


def test_an_anndata_in_a_dict_is_joined_by_its_names_and_needs_a_matrix():
    anndata = pytest.importorskip("anndata")
    frame = pd.DataFrame(POINTS, [f"cell{row}" for row in range(len(TRUTH))], list("wxyz"))
    tables = {"rna": anndata.AnnData(frame[["w", "x"]]), "protein": frame.iloc[::-1, 2:]}
    model = ConsensusClustering(3).fit(tables)
    assert model.row_ids_.tolist() == frame.index.tolist()
    assert is_same_partition(model.labels_, TRUTH)
    np.testing.assert_array_equal(model.predict(tables), model.labels_)
    with pytest.raises(InputError, match="has no matrix X"):
        model.fit(anndata.AnnData(obs=frame))


def test_another_method_with_k_given_builds_the_views_only_when_they_are_needed(monkeypatch):
    calls, build_multiview = [], analysis.MultiViewEnsemble

    def record_call(*args, **kwargs):
        calls.append(args)
        return build_multiview(*args, **kwargs)

    monkeypatch.setattr(analysis, "MultiViewEnsemble", record_call)
    points = np.random.default_rng(0).normal(size=(90, 4)) + 8 * (np.arange(90) % 3)[:, None]
    original = points.copy()
    model = ConsensusClustering(3, method="lwea").fit(points)
    assert not calls
    points[:] = 0

    assert np.array_equal(model.predict(original), model.labels_)
    assert model.confidence_.min() > 0.9
    assert len(calls) == 1
