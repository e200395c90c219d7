"""Runs a probe in the user's interpreter. What comes back is only ever read as JSON, arrays and a graph."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from sb2jvm.errors import Refusal, reading
from sb2jvm.loading.archives import read_file
from sb2jvm.loading.arrays import load_npy
from sb2jvm.options import Options
from sb2jvm.policy import spaces
from sb2jvm.progress import progress
from sb2jvm.tracing import failures
from sb2jvm.tracing.observations import draw_script
from sb2jvm.tracing.plan import Plan
from sb2jvm.tracing.recording import Recording

# Under a name of their own, the probes' modules cannot hide the user's.
_PACKAGE = "sb2jvm_probes"
_ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "-1",
    "OMP_NUM_THREADS": "1",  # The order of sums, and so the stored actions, must not depend on the count of cores.
    "PYTHONHASHSEED": "0",
    "PYTHONIOENCODING": "utf-8",
    "PYTHONWARNINGS": "ignore",
    "RAY_ENABLE_AUTO_CONNECT": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "TF_CPP_MIN_LOG_LEVEL": "3",
}


def run_probe(plan: Plan, options: Options, trace: bool) -> Recording:
    python = _interpreter(options.python)
    if options.code and not options.code.is_file():
        raise Refusal(f"--code names {options.code}, which is no file. Pass the Python file that defines the network.")
    script = draw_script(plan)
    job = {
        **plan.job,
        "observation_space": for_probe(plan.observation_space),
        "action_space": for_probe(plan.action_space),
        "code": options.code and os.path.abspath(options.code),
        "trace": trace,
    }
    with tempfile.TemporaryDirectory(prefix="sb2jvm-") as scratch:
        folder = Path(scratch)
        shutil.copytree(Path(__file__).with_name("probes"), folder / _PACKAGE, copy_function=shutil.copyfile)
        (folder / "start.py").write_text(f"from {_PACKAGE}.main import main\n\nmain()\n")
        (folder / "job.json").write_text(json.dumps(job))
        np.savez(folder / "script.npz", **script)  # type: ignore[arg-type]
        for name, content in plan.files.items():
            (folder / name).write_bytes(content)
        with progress(f"Running {plan.trainer}"):
            report = _run(python, folder, plan, options)
        with reading("What the trainer recorded"):
            actions, outputs = (load_npy(read_file(folder / f"{name}.npy")) for name in ("action", "outputs"))
            graph = b"".join(read_file(path) for path in folder.glob("network.*"))
            return Recording(plan, script, actions, outputs, report, graph)


def for_probe(space: spaces.Space) -> dict[str, Any]:
    """A space as `probes.spaces.build` takes it."""
    details: dict[str, Any]
    match space:
        case spaces.Box():
            low, high = (bound[: 1 if (bound == bound[0]).all() else None].tolist() for bound in spaces.bounds(space))
            details = {"low": low, "high": high, "shape": space.shape, "dtype": space.dtype}
        case spaces.Discrete():
            details = {"size": space.n}
        case spaces.MultiDiscrete():
            details = {"size": space.nvec}
        case spaces.MultiBinary():
            details = {"size": space.shape[0] if len(space.shape) == 1 else space.shape}
        case spaces.Tuple():
            details = {"parts": [for_probe(part) for part in space.spaces]}
        case spaces.Dict():
            details = {"parts": [(key, for_probe(part)) for key, part in space.spaces.items()]}
    return {"kind": type(space).__name__, **details}


def _interpreter(python: Path | None) -> str:
    """Links are not followed: a virtual environment's interpreter is one, and its place selects the packages."""
    found = shutil.which(str(python)) or shutil.which(os.path.abspath(str(python)))
    if found is None:
        raise Refusal(
            f"--python names {python}, which is no program here or on the PATH. Pass the interpreter that trained "
            "the model, which `import sys; print(sys.executable)` shows."
        )
    return os.path.abspath(found)


def _run(python: str, folder: Path, plan: Plan, options: Options) -> dict[str, Any]:
    log, answer = folder / "log.txt", folder / "report.json"
    # TensorFlow 2 sets this when sb2jvm imports it, and it would change how a trainer's TensorFlow 1 works.
    inherited = {name: value for name, value in os.environ.items() if name != "TF2_BEHAVIOR"}
    try:
        with log.open("wb") as output:
            status = subprocess.run(
                [python, folder / "start.py", folder],
                env={**inherited, **_ENVIRONMENT},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            ).returncode
    except OSError as error:
        raise Refusal(f"Cannot start {python}: {error.strerror}. Pass a Python interpreter with --python.") from error
    if not answer.exists():
        raise failures.crashed(python, status, log.read_text("utf-8", "replace"))
    with reading("The trainer's report"):
        report: dict[str, Any] = json.loads(read_file(answer))
        if "failure" in report:
            raise failures.failed(python, plan.trainer, report["failure"], options)
    return report
