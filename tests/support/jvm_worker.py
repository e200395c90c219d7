"""This module runs a JVM with the Java, ONNX Runtime and TensorFlow engines in a separate process.

A process gets one JVM with one set of flags, and cannot hold both Python's TensorFlow and Java's.
"""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from jpype import JException

from sb2jvm.verify.jvm import start

ROOT = Path(__file__).parents[2]
LIBRARIES = ROOT / "build" / "libs-all"
ENGINES = ["JAVA", "ONNX_RUNTIME", "TENSORFLOW"]


def format_for(engine):
    return "savedmodel" if engine == "TENSORFLOW" else "onnx"


def _start_jvm_with_flags(flags):
    os.environ["JAVA_TOOL_OPTIONS"] = flags
    start([LIBRARIES / "*"])


def _call_reporting_java_errors(function, *arguments):
    try:
        return function(*arguments)
    except JException as error:  # A Java exception cannot be pickled, so its stack trace is sent to the test as text.
        raise AssertionError(error.stacktrace()) from None


@contextmanager
def worker(flags):
    """Yields `call(function, *arguments)`, which runs a module-level function in the process that has the JVM."""
    assert any(LIBRARIES.glob("sb2jvm-core-*.jar")), f"{LIBRARIES} is missing. Run `gradle installLibs`."
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(_start_jvm_with_flags, flags).result()
        yield lambda function, *arguments: pool.submit(_call_reporting_java_errors, function, *arguments).result()
