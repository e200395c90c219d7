PYTHON ?= python3
BIN := .venv/bin
JDK_BIN := $(if $(JAVA_HOME),$(JAVA_HOME)/bin/)
CONDA := $(firstword $(shell command -v micromamba) $(shell command -v conda))
# The Gradle on the PATH, else conda-forge's, else the wrapper.
GRADLE ?= $(or $(shell command -v gradle),$(if $(CONDA),.tools/gradle/bin/gradle),./gradlew)
GRADLE_INSTALL := $(filter .tools/%,$(GRADLE))

export ORT_DISABLE_TELEMETRY := 1

.PHONY: demo test lint test-java test-python test-hosts test-trainers test-platforms bench

demo: .venv/base
	mkdir -p build/demo
	$(BIN)/python -m sb2jvm export examples/cartpole/model.pkl --format jar -o build/demo/CartPole.jar
	"$(JDK_BIN)javac" -cp build/demo/CartPole.jar -sourcepath java/core/src/main/java -d build/demo examples/cartpole/*.java
	"$(JDK_BIN)java" -cp build/demo/CartPole.jar:build/demo Demo
	"$(JDK_BIN)java" -cp build/demo/CartPole.jar:build/demo WrongPort

test: lint test-java test-python

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

test-java: .venv/dev $(GRADLE_INSTALL)
	$(GRADLE) --no-daemon --parallel check installLibs

test-python: .venv/dev
	$(BIN)/pytest -q -n auto --maxprocesses 4

# The memory soak, Spark's local cluster, and Gradle and Maven projects on the installed library.
test-hosts: .venv/dev $(GRADLE_INSTALL)
	$(GRADLE) --no-daemon --parallel soakTest clusterTest publishedTest

test-trainers: .venv/dev
	$(BIN)/pytest -q -n auto --maxprocesses 4 -m "trainers$(if $(TRAINERS), and $(TRAINERS))"

# Windows under Wine, and 64-bit and 32-bit ARM under qemu. This needs Debian's apt-get, but no root.
test-platforms: .venv/dev $(GRADLE_INSTALL)
	$(GRADLE) --no-daemon --parallel installLibs
	$(BIN)/pytest -q -rP --show-capture=stdout -m platforms tests/platforms

bench: .venv/dev $(GRADLE_INSTALL)
	$(GRADLE) --no-daemon :benchmarks:install
	$(BIN)/python -m benchmarks --write
	$(BIN)/python -m benchmarks.export --write
	$(BIN)/python -m benchmarks.interfaces --write
	$(BIN)/python -m benchmarks.environments --write

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[dev]"
	touch $@

.tools/gradle/bin/gradle:
	$(CONDA) create -y -q -p $(CURDIR)/.tools/gradle --override-channels -c conda-forge "gradle=9"
