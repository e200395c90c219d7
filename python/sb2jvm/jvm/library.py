"""Builds the Java library's three artifacts as Gradle does, with only a JDK."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from sb2jvm.jvm.core import PACKAGE, Core
from sb2jvm.jvm.jars import MANIFEST, pack
from sb2jvm.jvm.jdk import Files, Jdk
from sb2jvm.jvm.sources import shipped_files, shipped_resources
from sb2jvm.progress import progress
from sb2jvm.version import __version__

OLDEST_JDK = 17
"""An older JDK cannot compile the Vector API's loops, and would give another library under the same version."""

_MANIFEST = """Manifest-Version: 1.0\r
Multi-Release: true\r
Implementation-Title: {name}\r
Implementation-Version: {version}\r
\r
"""


@dataclass(frozen=True)
class Artifact:
    """A Maven artifact of the group `org.sb2jvm`."""

    name: str
    jar: bytes
    sources_jar: bytes
    pom: bytes


@dataclass(frozen=True)
class _NativeEngine:
    """What the engine's build.gradle says. `runtime` has the coordinates of the library that it calls."""

    project: str
    description: str
    release: int
    runtime: str
    runtime_module: str


_CORE_DESCRIPTION = "Runs exported reinforcement-learning policies in plain Java, with no dependencies."
_NATIVE_ENGINES = (
    _NativeEngine(
        project="onnxruntime",
        description="The ONNX Runtime engine for sb2jvm.",
        release=8,
        runtime="com.microsoft.onnxruntime:onnxruntime:1.20.0",
        runtime_module="com.microsoft.onnxruntime",
    ),
    _NativeEngine(
        project="tensorflow",
        description="The TensorFlow engine for sb2jvm. Add tensorflow-core-native with your platform's classifier.",
        release=11,
        runtime="org.tensorflow:tensorflow-core-api:1.1.0",
        runtime_module="tensorflow",
    ),
)


def build_library(jdk: Jdk) -> list[Artifact]:
    """The core, and then the two native engines."""
    core = Core.shipped()
    classes = core.classes(jdk)
    with progress("Building the library"):
        descriptor = _module_descriptor("core", PACKAGE, classes, {}, jdk)
        library = _artifact(
            "core",
            contents={**classes, **descriptor, **core.service_listing(jdk)},
            sources={**core.main, **core.optional_sources(jdk)},
            pom=_pom("core", _CORE_DESCRIPTION, {}),
        )
        with ThreadPoolExecutor() as pool:
            engines = pool.map(lambda engine: _engine_artifact(engine, classes, library.jar, jdk), _NATIVE_ENGINES)
            return [library, *engines]


def _engine_artifact(engine: _NativeEngine, core_classes: Files, core_jar: bytes, jdk: Jdk) -> Artifact:
    sources = shipped_files(engine.project, "main/java")
    compiled = jdk.compile(
        {**sources, **_stub_sources(engine.project)},
        core_classes,
        "-g",
        "-XDstringConcat=inline",
        release=engine.release,
    )
    classes = {path: code for path, code in compiled.items() if path.startswith("org/sb2jvm/")}
    stubs = {path: code for path, code in compiled.items() if path not in classes}
    # A plain jar is a module with the name of its file.
    required = {"core.jar": core_jar, f"{engine.runtime_module}.jar": pack(stubs)}
    descriptor = _module_descriptor(engine.project, f"{PACKAGE}.{engine.project}", classes, required, jdk)
    scopes = {f"{PACKAGE}:sb2jvm-core:{__version__}": "compile", engine.runtime: "runtime"}
    return _artifact(
        engine.project, {**classes, **descriptor}, sources, _pom(engine.project, engine.description, scopes)
    )


def _stub_sources(project: str) -> Files:
    """The signatures that stand in for a native library. In their file, each `package` line starts a source file."""
    text = shipped_files(project, "stubs", "api.stubs")["api.stubs"].decode()
    sources = {}
    for source in re.split(r"^(?=package )", text, flags=re.MULTILINE)[1:]:
        package, name = re.findall(r"^(?:package|public \w+) ([\w.]+)", source, re.MULTILINE)
        sources[f"{package.replace('.', '/')}/{name}.java"] = source.encode()
    return sources


def _module_descriptor(project: str, module: str, classes: Files, required_jars: Files, jdk: Jdk) -> Files:
    """Java 8 has no modules, so the descriptor is compiled apart, and lies where only later JVMs look."""
    against = {f"classes/{path}": code for path, code in classes.items()}
    against |= {f"modules/{name}": jar for name, jar in required_jars.items()}
    options = ["--module-version", __version__, "-p", "lib/modules", "--patch-module", f"{module}=lib/classes"]
    compiled = jdk.compile(shipped_files(project, "module/java"), against, *options, release=9)
    return {"META-INF/versions/9/module-info.class": compiled["module-info.class"]}


def _artifact(project: str, contents: Files, sources: Files, pom: bytes) -> Artifact:
    resources = shipped_resources(project)
    name = f"sb2jvm-{project}"
    manifest = _MANIFEST.format(name=name, version=__version__).encode()
    return Artifact(name, pack({MANIFEST: manifest, **contents, **resources}), pack({**sources, **resources}), pom)


def _pom(project: str, description: str, scopes: dict[str, str]) -> bytes:
    """`scopes` maps each dependency's coordinates to its Maven scope."""
    import jinja2  # Only some commands need it, and it is slow to import.

    text = Path(__file__).with_name("pom.xml.jinja").read_text("utf-8")
    template = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True).from_string(text)
    return template.render(project=project, version=__version__, description=description, scopes=scopes).encode()
