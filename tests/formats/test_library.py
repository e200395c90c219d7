"""Tests that `sb2jvm library` builds the same Java library as Gradle does."""

import hashlib
import shutil
import zipfile
from xml.etree import ElementTree

import pytest

from cases import refusal, run
from java_programs import tool
from jvm_worker import ROOT
from sb2jvm import __version__
from sb2jvm.formats.maven_repository import local_repository
from sb2jvm.jvm import library
from sb2jvm.jvm.jars import MANIFEST_PATH

GRADLES = ROOT / "build" / "repository"
DESCRIPTOR = "META-INF/versions/9/module-info.class"

each_project = pytest.mark.parametrize("project", ["core", "onnxruntime", "tensorflow"])


@pytest.fixture(scope="module")
def repository_built_by_sb2jvm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("library") / "new" / "repository"
    result = run("library", "-o", folder)
    assert f"org.sb2jvm:sb2jvm-core:{__version__}" in result.stdout, result.output
    return folder


@pytest.fixture
def temporary_home(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    (tmp_path / ".m2").mkdir()
    return tmp_path


def artifact_path(repository, project, suffix):
    assert repository.is_dir(), f"{repository} is missing. Run `gradle installLibs`."
    return repository / f"org/sb2jvm/sb2jvm-{project}/{__version__}/sb2jvm-{project}-{__version__}{suffix}"


def read_jar_files(jar):
    with zipfile.ZipFile(jar) as archive:
        return {name: archive.read(name) for name in archive.namelist() if not name.endswith("/")}


def describe_java_module(jar):
    """Returns the lines that `jar --describe-module` prints for a jar, without the jar's own path."""
    lines = tool("jar", "--describe-module", "--file", jar, "--release", "9").splitlines()
    return sorted(line.partition(" jar:")[0] for line in lines)


def pom_elements(pom):
    return [(element.tag, (element.text or "").strip()) for element in ElementTree.parse(pom).iter()]


@each_project
def test_a_jar_has_gradles_files_byte_for_byte_and_its_module(project, repository_built_by_sb2jvm):
    jars = [artifact_path(repository, project, ".jar") for repository in (repository_built_by_sb2jvm, GRADLES)]
    found, expected = map(read_jar_files, jars)
    assert found.keys() == expected.keys()
    # module-info.class is not compared by its bytes, which record the versions of the modules it was compiled against.
    assert [name for name in found if found[name] != expected[name] and name != DESCRIPTOR] == []
    assert describe_java_module(jars[0]) == describe_java_module(jars[1])


@each_project
def test_the_sources_and_the_pom_are_gradles(project, repository_built_by_sb2jvm):
    found, expected = (
        read_jar_files(artifact_path(repository, project, "-sources.jar"))
        for repository in (repository_built_by_sb2jvm, GRADLES)
    )
    del expected[MANIFEST_PATH]
    assert found == expected
    assert pom_elements(artifact_path(repository_built_by_sb2jvm, project, ".pom")) == pom_elements(
        artifact_path(GRADLES, project, ".pom")
    )


def test_each_file_has_its_checksum(repository_built_by_sb2jvm):
    for suffix in (".jar", "-sources.jar", ".pom"):
        digest = hashlib.sha1(artifact_path(repository_built_by_sb2jvm, "core", suffix).read_bytes()).hexdigest()
        assert artifact_path(repository_built_by_sb2jvm, "core", f"{suffix}.sha1").read_text() == digest


def test_install_replaces_the_copy_in_the_local_repository(temporary_home, monkeypatch):
    origin = temporary_home / ".m2/repository/org/sb2jvm/sb2jvm-core" / __version__ / "_remote.repositories"
    origin.parent.mkdir(parents=True)
    origin.write_text("sb2jvm-core.jar>libs=")
    for jar in (b"first", b"second"):
        artifacts = [library.Artifact("sb2jvm-core", jar, b"", b"")]
        monkeypatch.setattr(library, "build_library", lambda jdk, artifacts=artifacts: artifacts)
        assert str(temporary_home / ".m2" / "repository") in run("library", "--install").stdout
        assert artifact_path(temporary_home / ".m2" / "repository", "core", ".jar").read_bytes() == jar
    assert not origin.exists()
    assert run("library", "-o", "~/libs").exit_code == 0
    assert artifact_path(temporary_home / "libs", "core", ".jar").is_file()


@pytest.mark.parametrize("namespace", ["", ' xmlns="http://maven.apache.org/SETTINGS/1.2.0"'])
def test_mavens_settings_may_move_the_local_repository(namespace, temporary_home, monkeypatch):
    monkeypatch.setenv("DISK", "big")
    settings = temporary_home / ".m2" / "settings.xml"
    moved = "<localRepository> ${user.home}/${env.DISK} </localRepository>"
    settings.write_text(f"<settings{namespace}>{moved}</settings>")
    assert local_repository() == temporary_home / "big"
    settings.write_text(f"<settings{namespace}><!-- {moved} --></settings>")
    assert local_repository() == temporary_home / ".m2" / "repository"


def test_the_installations_settings_count_where_the_users_name_no_repository(temporary_home, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: temporary_home / "maven" / "bin" / name)
    (temporary_home / "maven" / "conf").mkdir(parents=True)
    for folder, repository in [("maven/conf", "shared"), (".m2", "mine")]:
        settings = f"<settings><localRepository>{temporary_home / repository}</localRepository></settings>"
        (temporary_home / folder / "settings.xml").write_text(settings)
        assert local_repository() == temporary_home / repository


@pytest.mark.parametrize(
    ("settings", "expected"),
    [("<settings><localRepository>${mine}</localRepository></settings>", "uses ${mine}"), ("<settings>", "corrupt")],
)
def test_settings_that_name_no_folder_are_refused(settings, expected, temporary_home):
    (temporary_home / ".m2" / "settings.xml").write_text(settings)
    assert expected in refusal("library", "--install")


@pytest.mark.parametrize("words", [[], ["--install", "-o", "libs"]])
def test_exactly_one_place_is_asked_for(words):
    assert "either --install" in refusal("library", *words)
