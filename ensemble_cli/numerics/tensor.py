"""Tensor singular value thresholding (t-SVT), the proximal operator of the tensor nuclear norm.

The Fourier transform runs along one axis of each n × n slice. With t slices, each frequency is then a complex
t × n matrix, and the tensor nuclear norm is the sum of the singular values of all of them, divided by n.
"""

import numpy as np

from ensemble_cli.numerics.arrays import Floats
from ensemble_cli.numerics.jit import jit
from ensemble_cli.numerics.threads import map_in_threads

# Empirical. The frequencies of one task (1 MB) stay in the cache between its two products.
_ENTRIES_PER_TASK = 2**16


class TensorThresholder:
    """The t-SVT of tensors of one shape (t, n, n), with a work array of the same size that all calls share.

    The Fourier transform runs along axis 1, the row index of each slice.
    """

    def __init__(self, n_slices: int, size: int) -> None:
        self._multiplicities = _count_frequencies(size)
        n_frequencies = len(self._multiplicities)
        self._spectrum = np.empty((n_slices, n_frequencies, size), np.complex128)
        step = max(1, _ENTRIES_PER_TASK // (n_slices * size))
        self._tasks = [slice(start, start + step) for start in range(0, n_frequencies, step)]

    def apply(self, tensor: Floats, threshold: float, out: Floats) -> float:
        """Subtract `threshold` from each singular value, down to 0, and write the result to `out`.

        `out` may be `tensor`. Return the tensor nuclear norm of the result.
        """
        n_slices, size, _ = tensor.shape
        spectrum = self._spectrum

        def shrink_frequencies(frequencies: slice) -> float:
            matrices = spectrum[:, frequencies].transpose(1, 0, 2)
            filters, nuclear_norms = _compute_filters(matrices @ matrices.mT.conj(), threshold)
            matrices[:] = filters @ matrices
            return float(self._multiplicities[frequencies] @ nuclear_norms)

        map_in_threads(lambda index: np.fft.rfft(tensor[index], axis=0, out=spectrum[index]), range(n_slices))
        nuclear_norm = sum(map_in_threads(shrink_frequencies, self._tasks)) / size
        map_in_threads(lambda index: np.fft.irfft(spectrum[index], size, 0, out=out[index]), range(n_slices))
        return nuclear_norm


class SlicePairThresholder:
    """The t-SVT of tensors of shape (2, n, n), whose frequencies are too small for BLAS to be efficient.

    The Fourier transform runs along the contiguous axis 2, the column index of each slice.
    """

    def __init__(self, size: int) -> None:
        self._multiplicities = _count_frequencies(size)
        self._spectrum = np.empty((2, size, len(self._multiplicities)), np.complex128)

    def apply(self, tensor: Floats, threshold: float, out: Floats) -> float:
        """Do the same as `TensorThresholder.apply`."""
        size = tensor.shape[1]
        spectrum = self._spectrum
        map_in_threads(lambda index: np.fft.rfft(tensor[index], out=spectrum[index]), range(2))
        grams = np.zeros((2, 2, spectrum.shape[2]), np.complex128)
        _accumulate_pair_grams(spectrum, grams)
        filters, nuclear_norms = _compute_filters(grams.transpose(2, 0, 1), threshold)
        if nuclear_norms[1:].any():
            _filter_pairs(np.ascontiguousarray(filters.transpose(1, 2, 0)), spectrum)
            map_in_threads(lambda index: np.fft.irfft(spectrum[index], size, out=out[index]), range(2))
        else:  # only frequency 0 remains, so each row is constant
            out[:] = (filters[0] @ spectrum[:, :, 0]).real[:, :, None] / size
        return float(self._multiplicities @ nuclear_norms) / size


def _count_frequencies(size: int) -> Floats:
    """Return the multiplicities in a real transform, which omits the conjugate of all but 0 and n / 2."""
    return np.where(2 * np.arange(size // 2 + 1) % size == 0, 1.0, 2.0)


def _compute_filters(grams: np.ndarray, threshold: float) -> tuple[np.ndarray, Floats]:
    """Return the t × t matrices that threshold each frequency from the left, and the resulting nuclear norms.

    A frequency's Gram matrix has its left singular vectors, and is much cheaper than an SVD. Only the lower
    triangles of `grams` are read.
    """
    eigenvalues, vectors = np.linalg.eigh(grams)
    singular_values = np.sqrt(np.maximum(eigenvalues, threshold**2))
    factors = 1 - threshold / singular_values
    return vectors * factors[:, None] @ vectors.conj().mT, (singular_values - threshold).sum(axis=1)


@jit
def _accumulate_pair_grams(spectrum: np.ndarray, grams: np.ndarray) -> None:
    """Add the lower triangle of each frequency's Gram matrix to `grams`, of shape (2, 2, n_frequencies)."""
    for row in range(spectrum.shape[1]):
        for frequency in range(spectrum.shape[2]):
            first, second = spectrum[0, row, frequency], spectrum[1, row, frequency]
            grams[0, 0, frequency] += first.real**2 + first.imag**2
            grams[1, 0, frequency] += second * first.conjugate()
            grams[1, 1, frequency] += second.real**2 + second.imag**2


@jit
def _filter_pairs(filters: np.ndarray, spectrum: np.ndarray) -> None:
    """Multiply each frequency of `spectrum` in place by its matrix in `filters`, (2, 2, n_frequencies)."""
    for row in range(spectrum.shape[1]):
        for frequency in range(spectrum.shape[2]):
            first, second = spectrum[0, row, frequency], spectrum[1, row, frequency]
            spectrum[0, row, frequency] = filters[0, 0, frequency] * first + filters[0, 1, frequency] * second
            spectrum[1, row, frequency] = filters[1, 0, frequency] * first + filters[1, 1, frequency] * second
