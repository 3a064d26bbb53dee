"""The deep baselines DTCR and RTFN. Modules that import torch are imported inside the tests."""

import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from unittest.mock import Mock

import numpy as np
import pytest

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.ensembles.features import Features
from ensemble_cli.errors import InputError, MethodError
from ensemble_cli.experiments.config.settings import read_config
from ensemble_cli.experiments.execution.manifest import build_manifest
from ensemble_cli.experiments.plan import Plan
from ensemble_cli.methods.registry import get_method
from ensemble_cli.numerics.threads import limit_threads
from tests.methods.noisy_pools import is_same_partition
from tests.methods.test_pinned import make_pinned_ensemble

# Noisy sine waves of length 10, in two classes of opposite phase.
GROUND_TRUTH = np.arange(24) % 2
NOISE = np.random.default_rng(0).normal(0, 0.1, (24, 10))
SINE_WAVES = np.sin(np.arange(10) + np.pi * GROUND_TRUTH[:, None]) + NOISE


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    with limit_threads(1):
        yield module


def run_method(name, features, **params):
    return get_method(name).run(Ensemble.from_features(Features(features)), 2, params=params)


def run_training(name, seed, epochs, features=SINE_WAVES, **overrides):
    from ensemble_cli.methods.deep.dtcr import network as dtcr
    from ensemble_cli.methods.deep.rtfn import network as rtfn

    params = {"epochs": epochs, "learning_rate": 2e-3} | overrides
    if name == "dtcr":
        return dtcr.train_network(features, 2, seed, kmeans_weight=0.1, **params)
    return rtfn.train_network(features, seed, decay=0.1, **params)


@pytest.mark.parametrize("name", ["dtcr", "rtfn"])
def test_missing_torch_raises_an_error_that_names_the_extra(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"pip install.*\[deep\]"):
        run_method(name, SINE_WAVES)


@pytest.mark.parametrize("name", ["dtcr", "rtfn"])
def test_two_classes_are_recovered_and_the_global_state_of_torch_is_restored(name, torch):
    rng_state = torch.get_rng_state()
    thread_count = torch.get_num_threads()

    result = run_method(name, SINE_WAVES, epochs=5)

    assert is_same_partition(result.labels, GROUND_TRUTH)
    assert torch.equal(rng_state, torch.get_rng_state())
    assert torch.get_num_threads() == thread_count


@pytest.mark.parametrize("name", ["dtcr", "rtfn"])
def test_overflow_in_training_raises_method_error(name, torch):
    with pytest.raises(MethodError, match="Scale the features"):
        run_method(name, SINE_WAVES * 1e30, epochs=1)


@pytest.mark.slow
def test_dtcr_loss_falls_below_that_of_a_constant_output(torch):
    # A constant output has a cross-entropy of ln 2, and a reconstruction error of the variance, about 0.5.
    assert run_training("dtcr", 0, 60).losses[-1] < np.log(2) + 0.25


@pytest.mark.slow
def test_rtfn_loss_falls_below_that_of_a_constant_output(torch):
    assert run_training("rtfn", 0, 25).losses[-1] < SINE_WAVES.var(axis=0).mean() / 4


@pytest.mark.parametrize("name", ["dtcr", "rtfn"])
def test_the_seed_determines_the_representations_even_for_one_feature(name, torch):
    column = np.linspace(-1, 1, 129)[:, None]
    first, other_seed, same_seed = (run_training(name, seed, 2, column).representations for seed in (1, 2, 1))

    np.testing.assert_array_equal(first, same_seed)
    assert not np.allclose(first, other_seed)


@pytest.mark.parametrize("name", ["dtcr", "rtfn"])
def test_zero_epochs_give_the_network_that_training_starts_from(name, torch):
    untrained = run_training(name, 1, 0)
    # A step of size 0 keeps the weights, and changes only the statistics of batch normalization.
    stationary = run_training(name, 1, 1, learning_rate=0.0)
    columns = slice(None) if name == "dtcr" else slice(128, None)

    assert untrained.losses == []
    np.testing.assert_array_equal(
        untrained.representations[:, columns], stationary.representations[:, columns]
    )
    assert is_same_partition(run_method(name, SINE_WAVES, epochs=0).labels, GROUND_TRUTH)
    with pytest.raises(InputError, match="epochs"):
        run_method(name, SINE_WAVES, epochs=-1)


@pytest.mark.parametrize("name", ["dtcr", "rtfn"])
def test_held_out_rows_are_encoded_but_do_not_affect_training(name, torch):
    with_held_out = run_training(name, 0, 2, n_training_rows=10)
    expected = run_training(name, 0, 2, SINE_WAVES[:10])

    assert len(with_held_out.representations) == len(SINE_WAVES)
    assert with_held_out.losses == expected.losses
    np.testing.assert_allclose(with_held_out.representations[:10], expected.representations, atol=1e-5)


def test_rtfn_loss_does_not_diverge_at_the_default_learning_rate(torch):
    losses = run_training("rtfn", 0, 8, learning_rate=0.01).losses

    assert max(losses) < 2 * losses[0]


def test_rtfn_trains_on_batches_of_equal_size(torch, monkeypatch):
    mse_loss = Mock(wraps=torch.nn.functional.mse_loss)
    monkeypatch.setattr(torch.nn.functional, "mse_loss", mse_loss)

    run_training("rtfn", 0, 1, np.linspace(-1, 1, 130)[:, None])

    assert [len(call.args[1]) for call in mse_loss.call_args_list] == [65, 65]


def test_tf32_is_disabled_only_during_training(torch):
    from ensemble_cli.methods.deep._training import open_training_session

    with open_training_session(0):
        assert not torch.backends.cudnn.allow_tf32
    assert torch.backends.cudnn.allow_tf32


@pytest.mark.parametrize("name", ["dtcr", "rtfn"])
def test_gpu_training_is_repeatable_and_starts_like_cpu_training(name, torch, monkeypatch):
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    first, second = (run_training(name, 0, 12) for _ in range(2))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)

    np.testing.assert_array_equal(first.representations, second.representations)
    assert first.losses[0] == pytest.approx(run_training(name, 0, 1).losses[0], rel=1e-5)


@pytest.mark.parametrize(
    ("has_gpu", "is_local", "expected_suffix"),
    [(True, True, " on NVIDIA H200"), (False, True, ""), (True, False, "")],
)
def test_provenance_records_the_gpu_of_local_runs(has_gpu, is_local, expected_suffix, torch, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_gpu)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "NVIDIA H200")
    plan = Plan(methods=set(), groups=[], n_repeats=1, n_reused=0, units=[])

    manifest = build_manifest(read_config("frec_deep"), [], plan, None, is_local=is_local)

    assert manifest["provenance"]["torch"] == version("torch") + expected_suffix


def test_fake_sequences_follow_the_rule_of_the_authors_code(torch):
    from ensemble_cli.methods.deep.dtcr.network import make_fake_sequences

    fake = make_fake_sequences(torch.arange(6.0).repeat(2, 1), torch.tensor([[4, 0, 2], [5, 1, 5]]))

    assert fake.tolist() == [[4, 1, 0, 3, 2, 5], [0, 5, 2, 3, 4, 1]]


def test_dtcr_loss_and_gradient_match_a_full_batch_reference(torch, monkeypatch):
    from ensemble_cli.methods.deep.dtcr import network as dtcr

    def apply_reference_gru(cell, state, inputs):
        r, z = torch.sigmoid(torch.cat([state, inputs], 1) @ cell.gate_weight + cell.gate_bias).chunk(2, 1)
        candidate = torch.tanh(
            torch.cat([r * state, inputs], 1) @ cell.candidate_weight + cell.candidate_bias
        )
        return z * state + (1 - z) * candidate

    def encode_with_all_steps(rows):
        last_states = []
        for encoder, sequences in ((network.forward_encoder, rows), (network.backward_encoder, rows.flip(1))):
            steps = sequences.split(1, dim=1)
            for cell, dilation in zip(encoder.layers, (1, 2, 4), strict=True):
                states = [torch.zeros(len(rows), cell.hidden_size)] * dilation
                for inputs in steps:
                    states.append(apply_reference_gru(cell, states[-dilation], inputs))
                steps = states[dilation:]
                last_states.append(steps[-1])
        return torch.cat(last_states, 1)

    torch.manual_seed(0)
    network = dtcr.DtcrNetwork()
    clean, real, fake = torch.randn(3, 9, 11)
    indicator = torch.linalg.qr(torch.randn(9, 2)).Q
    state = representations = encode_with_all_steps(real)
    outputs = [real[:, :1]]
    for _ in range(11):
        state = apply_reference_gru(network.decoder, state, outputs[-1])
        outputs.append(network.readout(state))
    logits = network.classifier(torch.cat([representations, encode_with_all_steps(fake)]))
    expected_loss = (
        (torch.cat(outputs[1:], 1) - clean).square().mean()
        + torch.nn.functional.cross_entropy(logits, torch.arange(18) // 9)
        + 0.05 * (representations.square().sum() - (indicator.T @ representations).square().sum())
    )
    expected_gradients = torch.autograd.grad(expected_loss, list(network.parameters()))

    monkeypatch.setitem(dtcr._CHUNK_SIZES, "cpu", 4)
    loss, _ = dtcr.accumulate_gradients(network, clean, real, fake, indicator, 0.1)

    assert loss == pytest.approx(expected_loss.item(), rel=1e-5)
    for parameter, expected in zip(network.parameters(), expected_gradients, strict=True):
        torch.testing.assert_close(parameter.grad, expected, rtol=1e-3, atol=1e-6)


def test_concurrent_trainings_match_sequential_ones(torch):
    ensemble = make_pinned_ensemble(0, 3, 2.0)
    method = get_method("rtfn")

    def compute_labels(seed):
        return method.run(ensemble, 3, seed, {"epochs": 1}).labels.tolist()

    with ThreadPoolExecutor(3) as executor:
        assert list(executor.map(compute_labels, range(3))) == list(map(compute_labels, range(3)))
