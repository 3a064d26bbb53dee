"""Each recipe of docs/recipes.md runs as written, and recovers the groups in a synthetic file."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

RECIPES_PAGE = Path(__file__).parents[2] / "docs" / "recipes.md"
TRUTH = np.arange(120) % 3
IDS = np.array([f"s{row}" for row in range(120)])

pytestmark = [pytest.mark.usefixtures("ensemble"), pytest.mark.filterwarnings("error::UserWarning")]


def run_recipe(title):
    """Run the Python block under the heading `title`, and return its namespace."""
    [code] = re.findall(rf"## {title}\n.*?```python\n(.*?)```", RECIPES_PAGE.read_text("utf-8"), re.DOTALL)
    exec(code, namespace := {})
    return namespace


def make_counts(rng):
    """Draw 90 genes at varying depth, of which each group overexpresses ten."""
    rates = np.where(np.arange(90) // 10 == TRUTH[:, None], 8, 0.4)
    counts = rng.poisson(rates * rng.lognormal(0, 0.4, (120, 1)))
    return pd.DataFrame(counts, IDS, [f"g{gene}" for gene in range(90)])


def test_single_cells_get_labels_in_obs_and_their_marker_genes():
    anndata = pytest.importorskip("anndata")
    counts = make_counts(np.random.default_rng(0))
    obs = pd.DataFrame({"batch": ["a", "b"] * 60, "n_counts": counts.sum(axis=1)})
    cells = anndata.AnnData(sparse.csr_matrix(counts, dtype=np.float32), obs, counts.T[[]])
    cells.write_h5ad("cells.h5ad")
    markers = run_recipe("Single cells")["markers"]
    obs = anndata.read_h5ad("cells_clustered.h5ad").obs
    assert obs["cluster"].astype(int).tolist() == TRUTH.tolist()
    assert obs["subcluster"].tolist() == [f"c{group}" for group in TRUTH]
    assert len(markers) == 15
    assert (markers["column"].str[1:].astype(int) // 10 == markers["cluster"]).all()


def test_embeddings_get_exemplars_and_a_new_topic_is_unusual():
    rng, topics = np.random.default_rng(0), np.r_[TRUTH, 0, 1, 2, 3]
    vectors = (rng.normal(size=(4, 32))[topics] + rng.normal(0, 0.4, (124, 32))).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    np.save("embeddings.npy", vectors[:120])
    np.save("new_embeddings.npy", vectors[120:])
    namespace = run_recipe("Embeddings")
    assert TRUTH[namespace["exemplar_indices"]].tolist() == np.repeat([0, 1, 2], 3).tolist()
    assert namespace["assigned"]["cluster"][:3].tolist() == [0, 1, 2]
    assert namespace["unfamiliar"].index.tolist() == [3]


def test_a_survey_is_segmented_despite_non_response():
    rng = np.random.default_rng(0)
    means = np.where(np.arange(12) % 3 == TRUTH[:, None], 4.5, 1.7)
    ratings = rng.normal(means, 0.7).round().clip(1, 5).astype(int)
    answers = pd.DataFrame(np.where(rng.random(ratings.shape) < 0.03, -9, ratings), IDS).add_prefix("q")
    answers["visits"] = np.array(["none", "monthly", "weekly", "daily"])[TRUTH + rng.integers(0, 2, 120)]
    answers.loc["s5", "visits"] = "refused"
    answers = answers.assign(age=rng.integers(18, 80, 120), region=rng.choice(["north", "south"], 120))
    answers.to_csv("survey.csv", index_label="respondent")
    assert adjusted_rand_score(TRUTH, run_recipe("Surveys")["segments"]["segment"]) > 0.95
    assert pd.read_csv("segments/labels.csv")["respondent"].tolist() == IDS.tolist()


def test_omics_tables_give_subtypes_that_neither_shows_alone():
    rng, has_high_protein = np.random.default_rng(0), np.arange(120) % 2
    make_counts(rng).T.to_csv("rna_counts.csv", index_label="gene")
    protein = pd.DataFrame(rng.normal(5 * has_high_protein[:, None], 1, (120, 6)), IDS).add_prefix("p")
    protein[:0:-1].to_csv("protein.csv", index_label="sample")
    subtypes = run_recipe("Several omics tables")["subtypes"]
    assert adjusted_rand_score(2 * TRUTH + has_high_protein, subtypes[IDS]) > 0.95
