"""A Dask cluster on one machine, in which each worker has its own device.

On several machines, start each worker as `MODEFOLD_DEVICE=gpu:0 dask worker SCHEDULER --nthreads 1`
and connect with `distributed.Client(SCHEDULER)`.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from distributed import Client, LocalCluster

import modefold


def assign_devices(client: Client, devices: Sequence[str]) -> None:
    """Calls that name no device then run on their worker's."""

    def take(device: str) -> None:
        os.environ["MODEFOLD_DEVICE"] = device

    for worker, device in zip(client.nthreads(), devices, strict=True):
        client.run(take, device, workers=[worker])


@contextmanager
def local_client(devices: Sequence[str] = ()) -> Iterator[Client]:
    """One worker process for each device: by default each hardware GPU, or two on the CPU."""
    cards = (adapter["device"] for adapter in modefold.devices() if not adapter["software"])
    devices = devices or list(cards) or ["cpu", "cpu"]
    cores_each = max(1, (os.cpu_count() or 1) // len(devices))
    with (
        LocalCluster(
            n_workers=len(devices),
            # One solve at a time, since each has threads of its own.
            threads_per_worker=1,
            env={"RAYON_NUM_THREADS": str(cores_each)},
            host="127.0.0.1",
            dashboard_address=None,
        ) as cluster,
        Client(cluster) as client,
    ):
        assign_devices(client, devices)
        yield client
