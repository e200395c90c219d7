"""This module compiles and runs Java with plain `javac` and `java`, as a user without a build tool does."""

import os
import subprocess

from environments.build import interpreter
from jvm_worker import LIBRARIES
from sb2jvm.jvm.jdk import find_jdk

IMPORTS = "".join(
    f"import java.{name}.*;" for name in ("io", "nio.file", "util", "util.concurrent", "util.concurrent.atomic")
)


def tool(name, *words, folder=None, home=None):
    """Runs a JDK tool such as `javac`, asserts that it succeeds, and returns what it printed."""
    command = [(home or find_jdk().home) / "bin" / name, *words]
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pinned_jdk(release):
    """Returns the home folder of conda-forge's JDK of the given release, which is installed on first use."""
    prefix = interpreter(f"jdk{release}").parents[1]
    return prefix if release == 8 else prefix / "lib" / "jvm"


def library(name):
    """Returns the path of one of the three library jars that Gradle built."""
    return next(LIBRARIES.glob(f"sb2jvm-{name}-*.jar"))


def class_path(*entries):
    return os.pathsep.join(map(str, entries))


def compile_main(statements, folder, *jars, home=None, header="", members=""):
    main = f"public static void main(String[] args) throws Exception {{\n{statements}\n}}"
    (folder / "Main.java").write_text(f"{IMPORTS}{header}\npublic class Main {{{members}\n{main}}}", "utf-8")
    tool("javac", "-encoding", "UTF-8", "-cp", class_path(*jars), "Main.java", folder=folder, home=home)


def run_main(folder, *jars, home=None, flags=()):
    return tool("java", *flags, "-cp", class_path(".", *jars), "Main", folder=folder, home=home).splitlines()


def run_statements(statements, folder, *jars, **parts):
    """Compiles and runs Java statements as a main method, and returns the lines that they print."""
    compile_main(statements, folder, *jars, **parts)
    return run_main(folder, *jars, home=parts.get("home"))


def literal(values, kind="float"):
    return f"new {kind}[] {{{', '.join(f'({kind}) {value!r}' for value in values.tolist())}}}"
