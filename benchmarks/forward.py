"""Both default networks' XLA-compiled forward pass through JAX: speed, and parity with the CPU.

KERAS_BACKEND=jax python -m benchmarks.forward
"""

import time
from collections.abc import Callable
from functools import partial

import jax
import numpy as np
from scipy.special import expit

from benchmarks.subscribers.populations import BUILD, cached, population
from retainer.schemas.contract import MODELS, ModelName, Tensors
from retainer.training.models import choose_inputs, fit_network
from retainer.training.network import Network, take_rows

SUBSCRIBERS = 5000
BATCHES = (1, 8, 64, 512, 4096, 16384)
PARITY_ROWS = 4096
TIMED_S = 0.3


def fitted(model: ModelName) -> tuple[Network, Tensors]:
    """The network as trained on simulated subscribers, and encoded rows of a later day."""
    split = population(SUBSCRIBERS, 0)[model].split
    description = choose_inputs(split.fitting, "default")
    fit = partial(fit_network, description, split, "default", seed=0)
    network = fit(max_epochs=0)
    weights = cached(BUILD / f"forward-{model}.pickle", lambda: fit().core.get_weights())
    network.core.set_weights(weights)
    return network, network.encode(split.validation.inputs_of(description))


def compiled(network: Network, device: jax.Device) -> Callable:
    core = network.core
    state = [
        [v.numpy() for v in x] for x in (core.trainable_variables, core.non_trainable_variables)
    ]
    forward = jax.jit(lambda state, rows: core.stateless_call(*state, rows)[0]["logit"])
    return partial(forward, jax.device_put(state, device))


def median_s(call: Callable[[], object]) -> float:
    call()  # compiles
    times: list[float] = []
    while len(times) < 5 or sum(times) < TIMED_S:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def first(rows: Tensors, count: int) -> Tensors:
    return take_rows(rows, np.arange(count) % len(rows["numbers"]))


def speed_row(forward: Callable, rows: Tensors, device: jax.Device) -> str:
    count, resident = len(rows["numbers"]), jax.device_put(rows, device)
    alone = median_s(lambda: forward(resident).block_until_ready())
    moved = median_s(lambda: np.asarray(forward(jax.device_put(rows, device))))
    return f"{count:,} | {count / alone:,.0f} | {count / moved:,.0f} | {1e3 * moved:.2f}"


def parity_rows(network: Network, rows: Tensors, device: jax.Device) -> list[str]:
    cpu = jax.devices("cpu")[0]
    expected = np.asarray(compiled(network, cpu)(jax.device_put(rows, cpu)), float)
    lines = []
    for precision in ("default", "highest"):
        with jax.default_matmul_precision(precision):
            logits = np.asarray(compiled(network, device)(jax.device_put(rows, device)), float)
        gaps = np.abs(logits - expected).max(), np.abs(expit(logits) - expit(expected)).max()
        lines.append(f"{precision} | {gaps[0]:.1e} | {gaps[1]:.1e}")
    return lines


def main() -> None:
    device = jax.devices()[0]
    networks = {model: fitted(model) for model in MODELS}
    print(f"JAX {jax.__version__} on {device.device_kind}\n")
    print(
        "| Model | Batch | Profiles/s on the device | With transfers | ms a call, with transfers |"
    )
    print("| --- | ---: | ---: | ---: | ---: |")
    for model, (network, rows) in networks.items():
        forward = compiled(network, device)
        for batch in BATCHES:
            print(f"| {model} | {speed_row(forward, first(rows, batch), device)} |", flush=True)
    print("\n| Model | Matmul precision | Largest difference in the logit | In its sigmoid |")
    print("| --- | --- | ---: | ---: |")
    for model, (network, rows) in networks.items():
        for line in parity_rows(network, first(rows, PARITY_ROWS), device):
            print(f"| {model} | {line} |", flush=True)


if __name__ == "__main__":
    main()
