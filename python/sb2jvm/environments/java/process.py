"""A child JVM, and the exchange of one request and one reply with it.

The exchange has anonymous pipes of its own. So no port is open, and the simulator may use the standard streams freely.
"""

import io
import itertools
import os
import shutil
import struct
import subprocess
import sys
import weakref
from contextlib import ExitStack, suppress
from enum import IntEnum

from sb2jvm.environments.java.launch import Launch
from sb2jvm.errors import Refusal
from sb2jvm.jvm.core import Core
from sb2jvm.jvm.jars import pack
from sb2jvm.jvm.jdk import find_jdk
from sb2jvm.jvm.paths import scratch_folder

_HEADER = struct.Struct(">BI")
"""A message starts with its kind and the length of its body."""

_DONE, _FAILED, _CLASS_NOT_FOUND = range(3)
_SECONDS_TO_EXIT = 5


class Request(IntEnum):
    """The kinds of request, in the order of Java's `Server.Request`."""

    OPEN = 0
    RESET = 1
    STEP = 2
    STEP_AND_RESET = 3
    LOAD_POLICY = 4
    PLAY_EPISODE = 5
    FINDINGS = 6
    CLOSE = 7


class JavaError(Refusal):
    """The simulator threw an exception or broke a rule, or its JVM ended."""


def encode(*values: int | str) -> bytes:
    """The body of a request. A number takes eight bytes, and a text follows its length."""
    body = b""
    for value in values:
        if isinstance(value, str):
            text = value.encode()
            body += struct.pack("<q", len(text)) + text
        else:
            body += struct.pack("<q", value)
    return body


class JavaProcess:
    """A running JVM. It ends with `close`, when this object is collected, or when Python ends in any way."""

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        jdk = find_jdk()
        core = pack(Core.shipped().classes(jdk))
        with ExitStack() as cleanup:
            self._folder = cleanup.enter_context(scratch_folder())
            jar = self._folder / "sb2jvm-core.jar"
            jar.write_bytes(core)
            self._start(launch.command(jdk, jar))
            cleanup.callback(_wait_or_kill, self._process)
            for pipe in self._pipes:
                cleanup.callback(pipe.close)
            self._stop = weakref.finalize(self, cleanup.pop_all().close)
        _STARTED_HERE.add(self)

    def _start(self, command: list[str]) -> None:
        java_reads, python_writes = os.pipe()
        python_reads, java_writes = os.pipe()
        java_watches, python_holds = os.pipe()
        self._requests = io.BufferedWriter(io.FileIO(python_writes, "w"))
        self._replies = io.BufferedReader(io.FileIO(python_reads, "r"))
        # Closing the raw files flushes nothing and takes no lock, so it is safe after an interrupt or a fork.
        self._pipes: list[io.RawIOBase] = [self._requests.raw, self._replies.raw, io.FileIO(python_holds, "w")]
        inherited = [java_reads, java_writes, java_watches]
        try:
            self._process = _spawn(command, inherited)
        except OSError as error:
            raise JavaError(f"Cannot run {command[0]}: {error.strerror}.") from error
        finally:
            for descriptor in inherited:
                os.close(descriptor)

    @property
    def is_stopped(self) -> bool:
        """Whether Python has let go of the JVM."""
        return not self._stop.alive

    @property
    def is_running(self) -> bool:
        return not self.is_stopped and self._process.poll() is None

    def call(self, request: Request, body: bytes = b"") -> bytes:
        try:
            kind, reply = self._exchange(request, body)
        except (OSError, EOFError):
            self._stop()
            raise JavaError(self._cause_of_end()) from None
        except BaseException:
            # After Ctrl-C the JVM may still be in its step, and its reply would answer the wrong request.
            self._process.kill()
            self._stop()
            raise
        if kind == _CLASS_NOT_FOUND and request == Request.OPEN:
            raise JavaError(self._launch.missing_class())
        if kind != _DONE:
            # A terminal would get the tabs of a stack trace escaped.
            raise JavaError(f"{self._launch.class_name}: {reply.decode().expandtabs(4)}")
        return reply

    def _exchange(self, request: Request, body: bytes) -> tuple[int, bytes]:
        self._requests.write(_HEADER.pack(request, len(body)) + body)
        self._requests.flush()
        kind, length = _HEADER.unpack(self._read(_HEADER.size))
        return kind, self._read(length)

    def _read(self, length: int) -> bytes:
        received = self._replies.read(length)
        if len(received) < length:
            raise EOFError
        return received

    def remove_files(self) -> None:
        """Remove the jar that the JVM has opened, so that a kill leaves no file. Windows keeps it until the end."""
        shutil.rmtree(self._folder, ignore_errors=True)

    def close(self) -> None:
        """Let the simulators close, and wait for the JVM's end."""
        try:
            if self.is_running:
                self.call(Request.CLOSE)
        finally:
            self._stop()

    def _cause_of_end(self) -> str:
        status = self._process.returncode
        jvm = f"The JVM of {self._launch.class_name}"
        if status < 0:
            return f"{jvm} was ended by signal {-status}. It crashed or was killed, perhaps for lack of memory."
        return (
            f"{jvm} exited with status {status}. The simulator called System.exit, or the JVM could not start "
            "or go on; anything that it printed is above."
        )

    def _disown(self) -> None:
        """A forked child must not use its parent's JVM, nor keep it alive by holding the pipes."""
        self._stop.detach()
        for pipe in self._pipes:
            pipe.close()


def open_simulator(launch: Launch, count: int = 1, threads: int = 1) -> tuple[JavaProcess, bytes]:
    """A new JVM with `count` instances of the simulator, and the description of their agents in JSON."""
    settings = itertools.chain.from_iterable(launch.config.items())
    body = encode(count, threads, launch.class_name, *settings)
    with ExitStack() as on_failure:
        process = JavaProcess(launch)
        on_failure.callback(process.close)
        description = process.call(Request.OPEN, body)
        on_failure.pop_all()
    process.remove_files()
    return process, description


_STARTED_HERE: weakref.WeakSet[JavaProcess] = weakref.WeakSet()


def _disown_all() -> None:
    for process in _STARTED_HERE:
        process._disown()


def _wait_or_kill(process: subprocess.Popen[bytes]) -> None:
    with suppress(subprocess.TimeoutExpired):
        process.wait(_SECONDS_TO_EXIT)
    process.kill()
    process.wait()


if sys.platform == "win32":
    import msvcrt

    def _spawn(command: list[str], descriptors: list[int]) -> subprocess.Popen[bytes]:
        """The JVM shares the console, so Ctrl-C ends it. Nothing else would wake Python from its read."""
        handles = [msvcrt.get_osfhandle(descriptor) for descriptor in descriptors]
        for handle in handles:
            os.set_handle_inheritable(handle, True)
        startup = subprocess.STARTUPINFO(lpAttributeList={"handle_list": list(handles)})
        return subprocess.Popen([*command, *map(str, handles)], stdin=subprocess.DEVNULL, startupinfo=startup)

else:
    os.register_at_fork(after_in_child=_disown_all)

    def _spawn(command: list[str], descriptors: list[int]) -> subprocess.Popen[bytes]:
        """The JVM has its own session, so it survives a Ctrl-C that Python handles between two steps."""
        return subprocess.Popen(
            [*command, *map(str, descriptors)], stdin=subprocess.DEVNULL, pass_fds=descriptors, start_new_session=True
        )
