"""DTCR's network and its training: a recurrent autoencoder with a k-means loss and a real-or-fake loss.

The sizes, the initialization of the linear layers and the training settings are those of the authors' code.
"""

import math

import torch
from torch import Tensor, nn

from ensemble_cli.methods.deep import TrainingResult
from ensemble_cli.methods.deep._training import open_training_session
from ensemble_cli.numerics.arrays import Floats

# The sizes of the encoder's layers, whose dilations are 1, 2 and 4.
_HIDDEN_SIZES = (100, 50, 50)
# A representation joins the last states of all layers in both directions.
_REPRESENTATION_SIZE = 2 * sum(_HIDDEN_SIZES)
# The hidden layer of the real-or-fake classifier.
_CLASSIFIER_HIDDEN_SIZE = 128
# The standard deviation of the Gaussian noise on the training inputs.
_NOISE_STD = 0.1
# The L2 penalty on all weights and biases.
_WEIGHT_DECAY = 1e-4
# The cluster indicator matrix F is recomputed after this many epochs.
_INDICATOR_UPDATE_INTERVAL = 10
# Empirical. The full batch is processed in chunks of this many rows, by device type, to bound the memory.
_CHUNK_SIZES = {"cpu": 400, "cuda": 8192}


class GruCell(nn.Module):
    """The gated recurrent unit of Cho et al. (2014), with Glorot weights and gate biases of 1.

    For the state h and the input x, the next state h' is::

        r, z = σ(W_g [h, x] + b_g),   c = tanh(W_c [r ∘ h, x] + b_c),   h' = z ∘ h + (1 − z) ∘ c

    `torch.nn.GRUCell` is another variant, which applies the reset gate r after the matrix product.
    """

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.hidden_size = hidden_size
        joint_size = hidden_size + input_size
        self.gate_weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(joint_size, 2 * hidden_size)))
        self.gate_bias = nn.Parameter(torch.ones(2 * hidden_size))
        self.candidate_weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(joint_size, hidden_size)))
        self.candidate_bias = nn.Parameter(torch.zeros(hidden_size))

    def forward(self, state: Tensor, inputs: Tensor) -> Tensor:
        """Compute the next n × hidden_size state from `state` and the n × input_size `inputs`."""
        gates = torch.addmm(self.gate_bias, torch.cat([state, inputs], 1), self.gate_weight).sigmoid()
        reset, update = gates.chunk(2, 1)
        candidate = torch.addmm(
            self.candidate_bias, torch.cat([reset * state, inputs], 1), self.candidate_weight
        )
        return torch.lerp(candidate.tanh(), state, update)


class DilatedEncoder(nn.Module):
    """Three stacked GRU layers with the dilations 1, 2 and 4."""

    def __init__(self) -> None:
        super().__init__()
        input_sizes = (1, *_HIDDEN_SIZES[:-1])
        self.layers = nn.ModuleList(map(GruCell, input_sizes, _HIDDEN_SIZES, strict=True))

    def forward(self, sequences: Tensor) -> Tensor:
        """Return the concatenated last states of the layers, for n × length `sequences`."""
        steps = sequences.split(1, dim=1)
        last_states = []
        for layer in self.layers:
            states = [sequences.new_zeros(len(sequences), layer.hidden_size)]
            for inputs in steps:
                states.append(layer(states[-1], inputs))
            last_states.append(states[-1])
            # With twice the dilation, only every other step, counted from the end, reaches the last state.
            steps = states[:0:-2][::-1]
        return torch.cat(last_states, 1)


class DtcrNetwork(nn.Module):
    """A bidirectional dilated encoder, an autoregressive GRU decoder and a real-or-fake classifier."""

    def __init__(self) -> None:
        super().__init__()
        self.forward_encoder = DilatedEncoder()
        self.backward_encoder = DilatedEncoder()
        self.decoder = GruCell(1, _REPRESENTATION_SIZE)
        self.readout = nn.Linear(_REPRESENTATION_SIZE, 1)
        self.classifier = nn.Sequential(
            nn.Linear(_REPRESENTATION_SIZE, _CLASSIFIER_HIDDEN_SIZE),
            nn.ReLU(),
            nn.Linear(_CLASSIFIER_HIDDEN_SIZE, 2),
        )
        for parameter in self.readout.parameters():
            nn.init.uniform_(parameter, -0.04, 0.04)
        for linear_layer in self.classifier[::2]:
            nn.init.trunc_normal_(linear_layer.weight, std=0.01, a=-0.02, b=0.02)
            nn.init.constant_(linear_layer.bias, 0.1)

    def encode(self, sequences: Tensor) -> Tensor:
        """Compute the representations of n × length `sequences`."""
        return torch.cat([self.forward_encoder(sequences), self.backward_encoder(sequences.flip(1))], 1)

    def decode(self, representations: Tensor, sequences: Tensor) -> Tensor:
        """Reconstruct `sequences`. The decoder reads only their first value, and then its own outputs."""
        state = representations
        outputs = [sequences[:, :1]]
        for _ in range(sequences.shape[1]):
            state = self.decoder(state, outputs[-1])
            outputs.append(self.readout(state))
        return torch.cat(outputs[1:], 1)


def make_fake_sequences(sequences: Tensor, positions: Tensor) -> Tensor:
    """Rearrange each row of `sequences` at its row of `positions`, which are drawn with replacement.

    As in the authors' code, the s-th smallest distinct position takes the value at the s-th position drawn.
    """
    sorted_positions = positions.sort(1).values
    dense_ranks = (sorted_positions.diff(dim=1, prepend=sorted_positions[:, :1]) > 0).cumsum(1)
    return sequences.scatter(1, sorted_positions, sequences.gather(1, positions.gather(1, dense_ranks)))


def accumulate_gradients(
    network: DtcrNetwork, clean: Tensor, real: Tensor, fake: Tensor, indicator: Tensor, kmeans_weight: float
) -> tuple[float, Tensor]:
    """Add the full-batch gradient to that of `network`. Return the loss and the representations Z of `real`.

    `real` and `fake` are the noisy inputs, `clean` the reconstruction target, and `indicator` the n × k F.
    ‖Z‖² − ‖FᵀZ‖² has the value and the gradient of ‖Z − F FᵀZ‖² with F FᵀZ held constant. The loss is
    therefore a sum over rows, and is backpropagated in chunks.
    """
    n = len(clean)
    representations = _encode_in_chunks(network, real)
    projections = indicator @ (indicator.T @ representations)
    total_loss = 0.0
    for rows in torch.arange(n).tensor_split(math.ceil(n / _CHUNK_SIZES[clean.device.type])):
        encoded = network.encode(torch.cat([real[rows], fake[rows]]))
        encoded_real = encoded[: len(rows)]
        is_fake = (torch.arange(len(encoded), device=encoded.device) >= len(rows)).long()
        squared_error = (network.decode(encoded_real, real[rows]) - clean[rows]).square().sum()
        cross_entropy = nn.functional.cross_entropy(network.classifier(encoded), is_fake, reduction="sum")
        kmeans_loss = (encoded_real - projections[rows]).square().sum()
        loss = squared_error / clean.numel() + cross_entropy / (2 * n) + kmeans_weight / 2 * kmeans_loss
        loss.backward()
        total_loss += loss.item()
    return total_loss, representations


def _encode_in_chunks(network: DtcrNetwork, sequences: Tensor) -> Tensor:
    """Compute the representations of `sequences` without gradients."""
    with torch.no_grad():
        return torch.cat(
            [network.encode(chunk) for chunk in sequences.split(_CHUNK_SIZES[sequences.device.type])]
        )


def train_network(
    features: Floats,
    k: int,
    seed: int,
    *,
    epochs: int,
    learning_rate: float,
    kmeans_weight: float,
    n_training_rows: int | None = None,
) -> TrainingResult:
    """Train on the first `n_training_rows` of `features` (default: all), then encode every row."""
    with open_training_session(seed) as device:
        network = DtcrNetwork().to(device)
        optimizer = torch.optim.Adam(network.parameters(), learning_rate, weight_decay=_WEIGHT_DECAY)
        sequences = torch.tensor(features, dtype=torch.float32, device=device)
        clean = sequences[:n_training_rows]
        n, length = clean.shape
        indicator = torch.linalg.qr(torch.randn(n, k)).Q.to(device)
        losses = []
        for epoch in range(epochs):
            fake = make_fake_sequences(clean, torch.randint(length, (n, length // 5)).to(device))
            real = clean + _NOISE_STD * torch.randn(n, length).to(device)
            fake = fake + _NOISE_STD * torch.randn(n, length).to(device)
            optimizer.zero_grad()
            loss, representations = accumulate_gradients(network, clean, real, fake, indicator, kmeans_weight)
            optimizer.step()
            losses.append(loss)
            if epoch > 0 and epoch % _INDICATOR_UPDATE_INTERVAL == 0:
                indicator = torch.linalg.svd(representations, full_matrices=False).U[:, :k]
        return TrainingResult(_encode_in_chunks(network, sequences).double().cpu().numpy(), losses)
