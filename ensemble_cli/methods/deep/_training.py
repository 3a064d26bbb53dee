"""Seeded, isolated use of torch's global state. The registry skips this module, which imports torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

import torch

from ensemble_cli.numerics.threads import get_thread_count

# torch's random state and thread count are global, so only one training may run at a time.
_session_lock = Lock()


@contextmanager
def open_training_session(seed: int) -> Iterator[torch.device]:
    """Seed torch's CPU generator and yield the device. On exit, restore the caller's settings.

    Draw all random numbers on the CPU, so that `seed` gives the same ones on every device.
    """
    with _session_lock:
        previous_thread_count = torch.get_num_threads()
        torch.set_num_threads(get_thread_count())
        # Vanishing gradients become denormal numbers, on which CPUs are slow.
        torch.set_flush_denormal(True)
        try:
            with (
                torch.random.fork_rng(devices=[]),
                # By default cuDNN rounds the operands of convolutions and LSTMs to TF32's 10-bit mantissa.
                torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False),
            ):
                torch.default_generator.manual_seed(seed)
                yield torch.device("cuda" if torch.cuda.is_available() else "cpu")
        finally:
            torch.set_flush_denormal(False)
            torch.set_num_threads(previous_thread_count)
