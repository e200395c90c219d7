"""This module starts a child JVM and exchanges requests and replies with it.

The messages use anonymous pipes of their own, so no port is open and the simulator may use the standard streams.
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

from sb2jvm.environments.java.launch import LaunchSettings
from sb2jvm.errors import Refusal
from sb2jvm.jvm.core import CoreSources
from sb2jvm.jvm.jars import pack_jar
from sb2jvm.jvm.jdk import find_jdk
from sb2jvm.jvm.paths import scratch_folder

_MESSAGE_HEADER = struct.Struct(">BI")
"""A message starts with its kind and the length of its body."""

_DONE, _FAILED, _CLASS_NOT_FOUND = range(3)
_JVM_EXIT_TIMEOUT_SECONDS = 5


class RequestKind(IntEnum):
    """These are the kinds of request that Python sends to the JVM, in the order of Java's `Server.Request`."""

    OPEN = 0
    RESET = 1
    STEP = 2
    STEP_AND_RESET = 3
    LOAD_POLICY = 4
    PLAY_EPISODE = 5
    FINDINGS = 6
    CLOSE = 7


class JavaError(Refusal):
    """This error means that the Java simulator threw an exception or broke a rule, or that its JVM ended."""


def encode_request_body(*values: int | str) -> bytes:
    """Encodes the body of a request to the JVM. A number takes eight bytes, and a string follows its length."""
    body = b""
    for value in values:
        if isinstance(value, str):
            text = value.encode()
            body += struct.pack("<q", len(text)) + text
        else:
            body += struct.pack("<q", value)
    return body


class JavaProcess:
    """This is a running child JVM. It ends on `close`, on garbage collection, or when Python ends in any way."""

    def __init__(self, launch: LaunchSettings) -> None:
        self._launch = launch
        jdk = find_jdk()
        core = pack_jar(CoreSources.from_shipped_files().compiled_classes(jdk))
        with ExitStack() as cleanup:
            self._folder = cleanup.enter_context(scratch_folder())
            jar = self._folder / "sb2jvm-core.jar"
            jar.write_bytes(core)
            self._start_jvm(launch.jvm_command(jdk, jar))
            cleanup.callback(_wait_or_kill, self._process)
            for pipe in self._pipes:
                cleanup.callback(pipe.close)
            self._stop = weakref.finalize(self, cleanup.pop_all().close)
        _RUNNING_PROCESSES.add(self)

    def _start_jvm(self, command: list[str]) -> None:
        java_reads, python_writes = os.pipe()
        python_reads, java_writes = os.pipe()
        java_watches, python_holds = os.pipe()
        self._requests = io.BufferedWriter(io.FileIO(python_writes, "w"))
        self._replies = io.BufferedReader(io.FileIO(python_reads, "r"))
        # Closing the raw files flushes nothing and takes no lock, so it is safe after an interrupt or a fork.
        self._pipes: list[io.RawIOBase] = [self._requests.raw, self._replies.raw, io.FileIO(python_holds, "w")]
        inherited = [java_reads, java_writes, java_watches]
        try:
            self._process = _spawn_with_pipes(command, inherited)
        except OSError as error:
            raise JavaError(f"Cannot run {command[0]}: {error.strerror}.") from error
        finally:
            for descriptor in inherited:
                os.close(descriptor)

    @property
    def was_stopped_by_python(self) -> bool:
        """Returns whether Python has shut the JVM down, or has given it up after a fork."""
        return not self._stop.alive

    @property
    def is_running(self) -> bool:
        return not self.was_stopped_by_python and self._process.poll() is None

    def send_request(self, request: RequestKind, body: bytes = b"") -> bytes:
        try:
            kind, reply = self._write_request_and_read_reply(request, body)
        except (OSError, EOFError):
            self._stop()
            raise JavaError(self._describe_jvm_exit()) from None
        except BaseException:
            # After Ctrl-C the JVM may still be in its step, and its reply would answer the wrong request.
            self._process.kill()
            self._stop()
            raise
        if kind == _CLASS_NOT_FOUND and request == RequestKind.OPEN:
            raise JavaError(self._launch.missing_class_message())
        if kind != _DONE:
            # Tabs are expanded, since the command line would print a Java stack trace's tabs as escapes.
            raise JavaError(f"{self._launch.class_name}: {reply.decode().expandtabs(4)}")
        return reply

    def _write_request_and_read_reply(self, request: RequestKind, body: bytes) -> tuple[int, bytes]:
        self._requests.write(_MESSAGE_HEADER.pack(request, len(body)) + body)
        self._requests.flush()
        kind, length = _MESSAGE_HEADER.unpack(self._read_exactly(_MESSAGE_HEADER.size))
        return kind, self._read_exactly(length)

    def _read_exactly(self, length: int) -> bytes:
        received = self._replies.read(length)
        if len(received) < length:
            raise EOFError
        return received

    def delete_temporary_jar(self) -> None:
        """Deletes the temporary jar early, so that a kill leaves no file. Windows keeps it until the JVM ends."""
        shutil.rmtree(self._folder, ignore_errors=True)

    def close(self) -> None:
        """Asks the Java simulators to close, and waits for the JVM to exit."""
        try:
            if self.is_running:
                self.send_request(RequestKind.CLOSE)
        finally:
            self._stop()

    def _describe_jvm_exit(self) -> str:
        status = self._process.returncode
        jvm = f"The JVM of {self._launch.class_name}"
        if status < 0:
            return f"{jvm} was ended by signal {-status}. It crashed or was killed, perhaps for lack of memory."
        return (
            f"{jvm} exited with status {status}. The simulator called System.exit, or the JVM could not start "
            "or go on; anything that it printed is above."
        )

    def _detach_after_fork(self) -> None:
        """Closes the JVM's pipes in a forked child, which must neither use its parent's JVM nor keep it alive."""
        self._stop.detach()
        for pipe in self._pipes:
            pipe.close()


def open_simulator(launch: LaunchSettings, count: int = 1, threads: int = 1) -> tuple[JavaProcess, bytes]:
    """Starts a JVM with `count` instances of the simulator. Returns it with a JSON description of the agents."""
    settings = itertools.chain.from_iterable(launch.config.items())
    body = encode_request_body(count, threads, launch.class_name, *settings)
    with ExitStack() as on_failure:
        process = JavaProcess(launch)
        on_failure.callback(process.close)
        description = process.send_request(RequestKind.OPEN, body)
        on_failure.pop_all()
    process.delete_temporary_jar()
    return process, description


_RUNNING_PROCESSES: weakref.WeakSet[JavaProcess] = weakref.WeakSet()


def _detach_all_after_fork() -> None:
    for process in _RUNNING_PROCESSES:
        process._detach_after_fork()


def _wait_or_kill(process: subprocess.Popen[bytes]) -> None:
    with suppress(subprocess.TimeoutExpired):
        process.wait(_JVM_EXIT_TIMEOUT_SECONDS)
    process.kill()
    process.wait()


if sys.platform == "win32":
    import msvcrt

    def _spawn_with_pipes(command: list[str], descriptors: list[int]) -> subprocess.Popen[bytes]:
        """Starts the JVM on Python's console, so that Ctrl-C ends it. Nothing else would wake Python from a read."""
        handles = [msvcrt.get_osfhandle(descriptor) for descriptor in descriptors]
        for handle in handles:
            os.set_handle_inheritable(handle, True)
        startup = subprocess.STARTUPINFO(lpAttributeList={"handle_list": list(handles)})
        return subprocess.Popen([*command, *map(str, handles)], stdin=subprocess.DEVNULL, startupinfo=startup)

else:
    os.register_at_fork(after_in_child=_detach_all_after_fork)

    def _spawn_with_pipes(command: list[str], descriptors: list[int]) -> subprocess.Popen[bytes]:
        """Starts the JVM in its own session, so that it survives a Ctrl-C that Python handles between two steps."""
        return subprocess.Popen(
            [*command, *map(str, descriptors)], stdin=subprocess.DEVNULL, pass_fds=descriptors, start_new_session=True
        )
