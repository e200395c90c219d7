"""Tests that every recorded checkpoint gives the trainer's actions on every engine, step by step, using `verify`."""

import pytest
from jpype import JClass

from cases import all_cases
from jvm_worker import ENGINES, format_for
from sb2jvm.verify.comparison import Tolerance
from sb2jvm.verify.replay import verify

each_case = pytest.mark.parametrize("case", all_cases("parity"), ids=str)


def assert_parity(jvm, case, engine, folder):
    export = case.export(folder / "export", "--format", format_for(engine))
    comparison = jvm(verify, export, case.rows, engine, Tolerance(case.facts.get("atol", Tolerance.absolute)))
    assert comparison.engine == engine
    assert comparison.matches, str(comparison)
    case.assert_actions(comparison.actual)


def wait_for_kernel_warm_up():
    """Waits for the Java engine's warm-up thread to finish, and returns the name of the kernels that it uses."""
    name = str(JClass("org.sb2jvm.engine.Program").kernels())
    for thread in JClass("java.lang.Thread").getAllStackTraces().keySet():
        if thread.getName() == "sb2jvm-warm-up":
            thread.join()
    return name


@pytest.mark.parametrize("engine", ENGINES)
@each_case
def test_actions_are_the_trainers(jvm, case, engine, tmp_path):
    assert_parity(jvm, case, engine, tmp_path)


@each_case
def test_actions_are_the_trainers_with_simd(simd_jvm, case, tmp_path):
    assert simd_jvm(wait_for_kernel_warm_up) == "vector"
    assert_parity(simd_jvm, case, "JAVA", tmp_path)


def test_the_jvm_without_flags_uses_the_plain_kernels(jvm):
    assert jvm(wait_for_kernel_warm_up) == "plain"
