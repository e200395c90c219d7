"""Lets RLlib run with no cluster and no socket, by stubbing the calls to Ray that a trainer makes even then."""

import importlib
import re
import sys

import ray

RAY_VERSION = tuple(map(int, re.findall(r"\d+", ray.__version__)[:3]))
gym = importlib.import_module("gymnasium" if RAY_VERSION >= (2, 3) else "gym")


def prevent_ray_from_starting() -> None:
    for name in ("ray.services", "ray._private.services", "ray.util"):
        if hasattr(sys.modules.get(name), "get_node_ip_address"):
            vars(sys.modules[name])["get_node_ip_address"] = lambda *arguments, **keywords: "127.0.0.1"
    ray.init = ray.shutdown = lambda *arguments, **keywords: None
    ray.put = ray.get = lambda value, **keywords: value
    ray.wait = lambda values, **keywords: (list(values), [])
    ray.get_gpu_ids = list
    if RAY_VERSION < (1, 0):
        ray.internal.free = lambda *arguments, **keywords: None


def freeze_filters() -> None:
    """Stops RLlib from updating the observation filter's statistics, since an export uses the saved ones."""
    importlib.import_module("ray.rllib.utils.filter").RunningStat.push = lambda *arguments: None
