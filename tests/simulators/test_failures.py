"""These tests check that any failure in the JVM reaches Python as a plain error, and leaves no JVM behind."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import sb2jvm
from java_programs import pinned_jdk
from sb2jvm.jvm.core import CoreSources
from sb2jvm.jvm.jdk import find_jdk, write_files_to_folder

BEHAVE, PRINT, THROW, EXIT, SLEEP = 0, 1, 2, 6, 7


@pytest.fixture(scope="module")
def misbehaving_env(classes):
    with sb2jvm.JavaEnv("Unruly", classes) as env:
        yield env


def reset_and_get_jvm_pid(env):
    return int(env.reset()[0][0])


def process_ends_soon(pid):
    """Returns whether the process ends within 20 s. A zombie counts as ended, since an orphan may stay one."""
    for _ in range(200):
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
        if state.strip()[:1] in ("", "Z"):
            return True
        time.sleep(0.1)
    return False


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (THROW, r"(?s)Unruly: java.lang.IllegalStateException: The belt is stuck.*Unruly.java:\d+.*no oil"),
        (3, "The observation has 3 numbers, expected 2"),
        (4, r"observation\[1\] is NaN, expected a finite number"),
        (5, "The reward is NaN"),
        (8, r"The action mask allows no choice for action\[0\]"),
        (9, "The action mask has 2 entries, expected 12"),
        (10, "step returned no Step"),
        (12, r"action\[0\] is 12.0, expected a whole number from 0 to 11"),
        (float("nan"), r"action\[0\] is NaN"),
    ],
)
def test_a_failed_step_says_why_and_needs_a_reset(misbehaving_env, action, message):
    before = reset_and_get_jvm_pid(misbehaving_env)
    with pytest.raises(sb2jvm.JavaError, match=message):
        misbehaving_env.step(action)
    with pytest.raises(sb2jvm.JavaError, match="Call reset"):
        misbehaving_env.step(BEHAVE)
    assert reset_and_get_jvm_pid(misbehaving_env) == before


def test_an_action_of_the_wrong_length_costs_no_episode(misbehaving_env):
    misbehaving_env.reset()
    with pytest.raises(ValueError, match=r"Expected an action of Discrete\(12\), found \[0, 0\]"):
        misbehaving_env.step([0, 0])
    assert misbehaving_env.step(BEHAVE)[1] == 0


@pytest.mark.posix
def test_a_jvm_that_ends_is_named_and_replaced_at_the_next_reset(misbehaving_env):
    misbehaving_env.reset()
    with pytest.raises(sb2jvm.JavaError, match=r"exited with status 3.*System.exit"):
        misbehaving_env.step(EXIT)
    os.kill(reset_and_get_jvm_pid(misbehaving_env), signal.SIGKILL)
    with pytest.raises(sb2jvm.JavaError, match="ended by signal 9"):
        misbehaving_env.step(BEHAVE)


@pytest.mark.posix
def test_ctrl_c_ends_a_slow_step(misbehaving_env):
    pid = reset_and_get_jvm_pid(misbehaving_env)
    threading.Timer(0.3, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
    # The SIGINT handler is set explicitly, since a test run in the background ignores that signal.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            misbehaving_env.step(SLEEP)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert process_ends_soon(pid)
    assert reset_and_get_jvm_pid(misbehaving_env) != pid


@pytest.mark.posix
def test_the_standard_streams_are_the_simulators_own(classes, capfd):
    with sb2jvm.JavaEnv("Unruly", classes, jvm_options=["-verbose:gc"]) as env:
        pid = reset_and_get_jvm_pid(env)
        # The reward of -2 means that both of the simulator's reads of standard input found its end.
        assert env.step(PRINT)[1] == -2
    printed = capfd.readouterr()
    assert printed.out.endswith("to System.out\nto the descriptor\nclosed\n")
    assert "to System.err" in printed.err
    assert process_ends_soon(pid)


@pytest.mark.trainers
@pytest.mark.parametrize("release", [8, 25])
def test_the_oldest_and_the_newest_java_serve(classes, release, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", str(pinned_jdk(release)))
    with sb2jvm.JavaEnv("Queue", classes) as env:
        assert env.reset(seed=4)[0].tolist() == [4, 0, 1]


@pytest.mark.posix
def test_a_busy_jvm_ends_with_a_killed_python_whose_fork_lives_on(classes, tmp_path):
    program = f"""
import os, sys, sb2jvm
env = sb2jvm.JavaEnv("Unruly", sys.argv[1])
print(int(env.reset()[0][0]), flush=True)
if os.fork() == 0:
    sys.exit(sys.stdin.read())
env.step({SLEEP})
"""
    command = [sys.executable, "-c", program, classes]
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment) as python:
        pid = int(python.stdout.readline())
        assert python.stdout.readline() == "sleeping\n"
        python.kill()
        assert process_ends_soon(pid)
        assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("shop.Absent", {}, r"(?s)shop.Absent is not on the class path.*nowhere \(does not exist\)"),
        ("java.lang.String", {}, "must implement Environment, ParallelEnvironment or Simulation"),
        ("Mirror", {"config": {"size": 1}}, "no public constructor that takes the config"),
        ("Shop", {"config": {"length": "é"}}, 'Shop: java.lang.NumberFormatException: For input string: "é"'),
        ("Relay", {}, "has several agents. Use JavaParallelEnv"),
        ("Shop", {"jvm_options": ["-Xnonsense"]}, "exited with status 1.*could not start"),
    ],
)
def test_a_simulator_that_cannot_be_made_says_why(classes, name, arguments, message):
    with pytest.raises(sb2jvm.JavaError, match=message):
        sb2jvm.JavaEnv(name, [classes, Path("nowhere")], **arguments)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("throw", r"(?s)ArithmeticException: The queue overflowed.*Queue.run"),
        ("idle", "run ended without a decision, for the seed 5"),
        ("open", "run must return a Step that is terminated or truncated"),
    ],
)
def test_a_simulation_that_fails_on_its_thread_says_why(classes, fault, message):
    with sb2jvm.JavaEnv("Queue", classes, {"fault": fault}) as env, pytest.raises(sb2jvm.JavaError, match=message):
        env.reset(seed=5)
        for _ in range(3):
            env.step(1)


def test_only_the_same_version_of_the_core_may_be_on_the_class_path(classes, tmp_path):
    core = CoreSources.from_shipped_files().compiled_classes(find_jdk())
    write_files_to_folder(core, tmp_path)
    sb2jvm.JavaEnv("Mirror", [classes, tmp_path]).close()
    version = tmp_path / "org/sb2jvm/Version.class"
    other = "9" + sb2jvm.__version__[1:]
    version.write_bytes(version.read_bytes().replace(sb2jvm.__version__.encode(), other.encode()))
    with pytest.raises(sb2jvm.JavaError, match=f"has sb2jvm-core {other} .* Python has sb2jvm {sb2jvm.__version__}"):
        sb2jvm.JavaEnv("Mirror", [classes, tmp_path])
    version.unlink()
    with pytest.raises(sb2jvm.JavaError, match=r"has sb2jvm-core 0\.1\.0"):
        sb2jvm.JavaEnv("Mirror", [classes, tmp_path])
