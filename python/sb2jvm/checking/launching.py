"""Runs a probe, a script that loads and runs a checkpoint, in the interpreter that `--python` names.

The probe's results are read only as JSON, arrays and a graph, and are never unpickled.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

import numpy as np

from sb2jvm.checking import failures
from sb2jvm.checking.plan import ProbePlan, space_as_json
from sb2jvm.checking.player import PolicyFailedOnRow
from sb2jvm.checking.probe_result import ProbeResult
from sb2jvm.errors import Message, Refusal, refusing_corrupt_file
from sb2jvm.jvm.paths import scratch_folder
from sb2jvm.loading.arrays import load_npy
from sb2jvm.options import Options
from sb2jvm.progress import progress
from sb2jvm.verify.rows import Rows

# The probes are copied into a package of this name, so that their modules cannot shadow the user's modules.
_PROBES_PACKAGE_NAME = "sb2jvm_probes"
_SB2JVM_FOLDER = Path(__file__).parents[1]
_START_SCRIPT = """from {package}.checking.probe.main import main


def run(job, folder):
    from {package}.{module} import run

    return run(job, folder)


main(run)
"""
_PROBE_ENVIRONMENT_VARIABLES = {
    "CUDA_VISIBLE_DEVICES": "-1",
    "OMP_NUM_THREADS": "1",  # One thread keeps the rounding of sums the same on every machine.
    "PYTHONHASHSEED": "0",
    "PYTHONIOENCODING": "utf-8",
    "PYTHONWARNINGS": "ignore",
    "RAY_ENABLE_AUTO_CONNECT": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "TF_CPP_MIN_LOG_LEVEL": "3",
}


def run_probe(plan: ProbePlan, options: Options, episodes: Rows, trace: bool) -> ProbeResult:
    python = _find_interpreter(options.python)
    if options.code and not options.code.is_file():
        raise Refusal(
            Message(
                "{--code} names {code}, which is no file. Pass the Python file that defines the network.",
                code=options.code,
            )
        )
    job = {
        **plan.job,
        "observation_space": space_as_json(plan.observation_space),
        "action_space": space_as_json(plan.action_space),
        "code": options.code and os.path.abspath(options.code),
        "trace": trace,
    }
    with scratch_folder() as folder:
        _copy_probes(plan.probe, folder)
        (folder / "job.json").write_text(json.dumps(job))
        np.savez(folder / "episodes.npz", **episodes)  # type: ignore[arg-type]
        for name, content in plan.files.items():
            (folder / name).write_bytes(content)
        with progress(f"Running {plan.trainer}"):
            report = _run_and_read_report(python, folder, plan, options)
        with refusing_corrupt_file("What the trainer recorded"):
            actions, outputs = (load_npy((folder / f"{name}.npy").read_bytes()) for name in ("action", "outputs"))
            graphs = [path.read_bytes() for path in sorted(folder.glob("network.*"))]
            return ProbeResult(plan, episodes, actions, outputs, report, graphs)


def _copy_probes(probe: Path, folder: Path) -> None:
    """Copies sb2jvm's `probe` folders into the scratch folder, and writes the script that starts the given probe."""
    for source in _SB2JVM_FOLDER.glob("**/probe"):
        copy = folder / _PROBES_PACKAGE_NAME / source.relative_to(_SB2JVM_FOLDER)
        copy.mkdir(parents=True)
        for file in source.glob("*.py"):
            shutil.copyfile(file, copy / file.name)
    module = ".".join(probe.relative_to(_SB2JVM_FOLDER).with_suffix("").parts)
    (folder / "start.py").write_text(_START_SCRIPT.format(package=_PROBES_PACKAGE_NAME, module=module))


def _find_interpreter(python: Path | None) -> str:
    """Returns the interpreter's absolute path. Symbolic links are kept, since a virtual environment relies on them."""
    found = shutil.which(str(python)) or shutil.which(os.path.abspath(str(python)))
    if found is None:
        raise Refusal(
            Message(
                "{--python} names {python}, which is no program here or on the PATH. Pass the interpreter that trained "
                "the model, which `import sys; print(sys.executable)` shows.",
                python=python,
            )
        )
    return os.path.abspath(found)


def _run_and_read_report(python: str, folder: Path, plan: ProbePlan, options: Options) -> dict[str, Any]:
    log, answer = folder / "log.txt", folder / "report.json"
    # Importing TensorFlow 2 sets TF2_BEHAVIOR, which would change how the trainer's TensorFlow 1 works.
    inherited = {name: value for name, value in os.environ.items() if name != "TF2_BEHAVIOR"}
    try:
        with log.open("wb") as output:
            status = subprocess.run(
                [python, folder / "start.py", folder],
                env={**inherited, **_PROBE_ENVIRONMENT_VARIABLES},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            ).returncode
    except OSError as error:
        raise Refusal(
            Message(
                "Cannot start {python}: {strerror}. Pass a Python interpreter with {--python}.",
                python=python,
                strerror=error.strerror,
            )
        ) from error
    if not answer.exists():
        raise failures.refusal_for_crash(python, status, log.read_text("utf-8", "replace"))
    with refusing_corrupt_file("The trainer's report"):
        report: dict[str, Any] = json.loads(answer.read_bytes())
        if "failure" in report:
            refusal = failures.refusal_for_error(python, plan.trainer, report["failure"], options)
            was_playing = (folder / "row").exists() and not (folder / "action.npy").exists()
            if was_playing:
                raise PolicyFailedOnRow(refusal.message, int((folder / "row").read_text()))
            raise refusal
    return report
