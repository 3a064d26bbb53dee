"""RTFN's network and its training: an autoencoder with a convolutional and an LSTM-attention branch."""

import math

import torch
from torch import Tensor, nn

from ensemble_cli.methods.deep import TrainingResult
from ensemble_cli.methods.deep._training import open_training_session
from ensemble_cli.numerics.arrays import Floats

# These two values are from the FREC paper.
_N_CHANNELS = 128
_STEM_KERNEL_SIZE = 11

# The other values are our choices, as the authors' were not available.
_MULTISCALE_KERNEL_SIZES = (5, 8, 11, 17)
_LSTM_HIDDEN_SIZE = 64
_DECODER_HIDDEN_SIZE = 128
_LEAKY_RELU_SLOPE = 0.1
_BATCH_SIZE = 128
# The learning rate decays after this many epochs.
_DECAY_INTERVAL = 10


def _build_convolution_block(in_channels: int, out_channels: int, kernel_size: int) -> nn.Module:
    """Build a length-preserving convolution with batch normalization and a leaky ReLU."""
    return nn.Sequential(
        nn.ConstantPad1d((0, 1), 0.0) if kernel_size % 2 == 0 else nn.Identity(),
        nn.Conv1d(in_channels, out_channels, kernel_size, padding=(kernel_size - 1) // 2),
        nn.BatchNorm1d(out_channels),
        nn.LeakyReLU(_LEAKY_RELU_SLOPE),
    )


def _apply_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Compute the scaled dot-product attention softmax(Q Kᵀ / √d) V of n × length × d tensors."""
    return torch.softmax(query @ key.mT / key.shape[-1] ** 0.5, dim=-1) @ value


class MultiScaleConvolution(nn.Module):
    """Parallel convolution blocks with different kernel sizes, whose output channels are concatenated."""

    def __init__(self) -> None:
        super().__init__()
        out_channels = _N_CHANNELS // len(_MULTISCALE_KERNEL_SIZES)
        self.blocks = nn.ModuleList(
            _build_convolution_block(_N_CHANNELS, out_channels, size) for size in _MULTISCALE_KERNEL_SIZES
        )

    def forward(self, inputs: Tensor) -> Tensor:
        """Map n × channels × length `inputs` to the same shape."""
        return torch.cat([block(inputs) for block in self.blocks], 1)


class ConvolutionalBranch(nn.Module):
    """A convolution, then a residual block of self-attention between two multi-scale convolutions."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = _build_convolution_block(1, _N_CHANNELS, _STEM_KERNEL_SIZE)
        self.first_convolution = MultiScaleConvolution()
        self.second_convolution = MultiScaleConvolution()
        self.query_key_value = nn.Linear(_N_CHANNELS, 3 * _N_CHANNELS)

    def forward(self, sequences: Tensor) -> Tensor:
        """Map n × length `sequences` to n × channels, averaged over time."""
        shortcut = self.stem(sequences[:, None, :])
        attended = _apply_attention(*self.query_key_value(self.first_convolution(shortcut).mT).chunk(3, -1))
        outputs = self.second_convolution(attended.mT) + shortcut
        return nn.functional.leaky_relu(outputs, _LEAKY_RELU_SLOPE).mean(2)


class LstmAttention(nn.Module):
    """Attention whose queries, keys and values are the outputs of three LSTMs."""

    def __init__(self, input_size: int) -> None:
        super().__init__()
        self.lstms = nn.ModuleList(nn.LSTM(input_size, _LSTM_HIDDEN_SIZE, batch_first=True) for _ in range(3))

    def forward(self, inputs: Tensor) -> Tensor:
        """Map n × length × input_size `inputs` to n × length × hidden_size."""
        return _apply_attention(*(lstm(inputs)[0] for lstm in self.lstms))


class RtfnNetwork(nn.Module):
    """The two encoder branches and a dense decoder, for sequences of one `length`."""

    def __init__(self, length: int) -> None:
        super().__init__()
        self.convolutional_branch = ConvolutionalBranch()
        self.attention_branch = nn.Sequential(LstmAttention(1), LstmAttention(_LSTM_HIDDEN_SIZE))
        self.decoder = nn.Sequential()
        for input_size in (_N_CHANNELS + _LSTM_HIDDEN_SIZE, _DECODER_HIDDEN_SIZE, _DECODER_HIDDEN_SIZE):
            self.decoder.extend(
                [nn.Linear(input_size, _DECODER_HIDDEN_SIZE), nn.LeakyReLU(_LEAKY_RELU_SLOPE)]
            )
        self.decoder.append(nn.Linear(_DECODER_HIDDEN_SIZE, length))

    def encode(self, sequences: Tensor) -> Tensor:
        """Compute the representations of n × length `sequences`."""
        convolutional_features = self.convolutional_branch(sequences)
        attention_features = self.attention_branch(sequences[:, :, None]).mean(1)
        return torch.cat([convolutional_features, attention_features], 1)


def train_network(
    features: Floats,
    seed: int,
    *,
    epochs: int,
    learning_rate: float,
    decay: float,
    n_training_rows: int | None = None,
) -> TrainingResult:
    """Train on the first `n_training_rows` of `features` (default: all), then encode every row."""
    with open_training_session(seed) as device:
        network = RtfnNetwork(features.shape[1]).to(device)
        # RMSprop has no bias correction, and its first steps diverge at the default learning_rate.
        optimizer = torch.optim.Adam(network.parameters(), learning_rate)
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, _DECAY_INTERVAL, 1 - decay)
        sequences = torch.tensor(features, dtype=torch.float32, device=device)
        training_rows = sequences[:n_training_rows]
        # Equal batch sizes, because a small remainder distorts the statistics of batch normalization.
        n_batches = math.ceil(len(training_rows) / _BATCH_SIZE)
        losses = []
        for _ in range(epochs):
            total_loss = 0.0
            for batch in training_rows[torch.randperm(len(training_rows))].tensor_split(n_batches):
                if batch.numel() == 1:  # batch normalization is undefined for a single value
                    continue
                optimizer.zero_grad()
                loss = nn.functional.mse_loss(network.decoder(network.encode(batch)), batch)
                loss.backward()
                optimizer.step()
                total_loss += loss.item() * len(batch)
            scheduler.step()
            losses.append(total_loss / len(training_rows))
        network.eval()
        with torch.no_grad():
            representations = torch.cat([network.encode(batch) for batch in sequences.split(_BATCH_SIZE)])
        return TrainingResult(representations.double().cpu().numpy(), losses)
