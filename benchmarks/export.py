"""Times whole commands, and `export` beside the by-hand routes, and prints the tables of docs/performance.md."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.jvm import ROOT
from benchmarks.page import figure, publish, table

CORPUS = ROOT / "tests" / "corpus"
SB2, SB3 = CORPUS / "sb2/ppo2-zip-named-pkl/ppo2_best_model.pkl", CORPUS / "sb3/ppo-box/model.zip"
SB2JVM = (sys.executable, "-m", "sb2jvm")
RUNS = 3

# This program saves an untrained PPO model, 376-N-N-17, with the real trainer, and 64 rows of its actions.
SAVE_SB3 = """
import sys, gymnasium, numpy, stable_baselines3
env = gymnasium.Env()
env.observation_space, env.action_space = gymnasium.spaces.Box(-1, 1, (376,)), gymnasium.spaces.Box(-1, 1, (17,))
model = stable_baselines3.PPO("MlpPolicy", env, policy_kwargs={"net_arch": [int(sys.argv[1])] * 2})
model.save("model.zip")
obs = numpy.float32([env.observation_space.sample() for _ in range(64)])
numpy.savez("expected.npz", obs=obs, action=model.predict(obs, deterministic=True)[0])
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def trainer(name: str) -> str:
    return subprocess.check_output([sys.executable, ROOT / "tests/environments/build.py", name], text=True).strip()


def run_once(command: list[str | Path]) -> Cost:
    # Bytecode caching is left on for the timed command, since an installed package has its bytecode cached.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        return Cost(time.perf_counter() - started, usage.ru_maxrss / 1024)


def measure(*command: str | Path) -> Cost:
    """Returns a command's median cost over several runs, which ignores a first run slowed by cold caches."""
    runs = [run_once(list(command)) for _ in range(RUNS)]
    return Cost(*map(statistics.median, zip(*runs, strict=True)))


def row(title: str, checkpoint: Path, by_hand: Cost | None = None) -> list[str]:
    ours = measure(*SB2JVM, "export", checkpoint)
    compared = [figure(by_hand.seconds), figure(by_hand.seconds / ours.seconds)] if by_hand else ["", ""]
    return [title, figure(ours.seconds), f"{ours.megabytes:.0f}", *compared]


def other_commands(checkpoint: Path, scratch: Path) -> dict[str, str]:
    exported = scratch / "policy.onnx"
    run_once([*SB2JVM, "export", checkpoint, "-o", exported])
    commands: dict[str, list[str | Path]] = {
        "export --format jar": ["export", checkpoint, "--format", "jar"],
        "export --format savedmodel": ["export", checkpoint, "--format", "savedmodel"],
        "inspect": ["inspect", checkpoint],
        "verify --against": ["verify", exported, "--against", checkpoint.with_name("expected.npz")],
    }
    return {title: figure(measure(*SB2JVM, *words).seconds) for title, words in commands.items()}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.export", description=__doc__)
    parser.add_argument("--write", action="store_true", help="put the tables into the docs")
    arguments = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    by_hand, sb3 = Path(__file__).with_name("by_hand"), trainer("sb3")
    rows = [
        row("Stable-Baselines 2, small", SB2, measure(trainer("sb2"), by_hand / "sb2.py", SB2, ".")),
        row("Stable-Baselines3, small", SB3, measure(sb3, by_hand / "sb3.py", "PPO", SB3, "model.onnx")),
    ]
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = Path(folder, "model.zip")
        for title, width in (("1 million", 830), ("10 million", 2970)):
            subprocess.run([sb3, "-c", SAVE_SB3, str(width)], cwd=folder, check=True)
            rows.append(row(f"Stable-Baselines3, {title} acting weights", checkpoint))
        small, large = (other_commands(each, Path(folder)) for each in (SB3, checkpoint))
    sections = {
        "export": table(["checkpoint", "seconds", "peak MB", "seconds by hand", "times faster"], rows),
        "commands": table(
            ["seconds", "small", "10 million weights"], [[f"`{name}`", small[name], large[name]] for name in small]
        ),
    }
    publish(sections, arguments.write)


if __name__ == "__main__":
    main()
