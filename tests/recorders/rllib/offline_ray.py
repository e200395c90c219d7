"""Lets a trainer run with no Ray cluster and no socket. Import this module before Ray and NumPy."""

import os
import sys

os.environ.update(
    OMP_NUM_THREADS="1",
    TF_CPP_MIN_LOG_LEVEL="3",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_ENABLE_AUTO_CONNECT="0",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
)

import ray

RAY = tuple(int(part) for part in ray.__version__.split(".")[:2])
GYMNASIUM = RAY >= (2, 3)


def run_without_cluster():
    """Stubs the few Ray calls that a trainer with no remote workers still makes."""

    def loopback(*args, **kwargs):
        return "127.0.0.1"

    for name in ("ray.services", "ray._private.services", "ray.util"):
        if hasattr(sys.modules.get(name), "get_node_ip_address"):
            sys.modules[name].get_node_ip_address = loopback
    ray.init = ray.shutdown = lambda *args, **kwargs: None
    ray.put = ray.get = lambda value, **kwargs: value
    ray.wait = lambda refs, **kwargs: (list(refs), [])
    ray.get_gpu_ids = list
    if RAY < (1, 0):
        ray.internal.free = lambda *args, **kwargs: None


run_without_cluster()
