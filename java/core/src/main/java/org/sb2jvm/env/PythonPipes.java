package org.sb2jvm.env;

import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.File;
import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.lang.reflect.Field;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.List;

/**
 * Exchanges messages with Python over anonymous pipes that this JVM inherited from it. No other
 * process can open them, and the standard streams stay the simulator's own.
 *
 * <p>A message is its kind, as one byte; the length of its body, as a big-endian int; and the body.
 */
final class PythonPipes {
  private static final int BUFFER_BYTES = 1 << 16;

  /**
   * After the Python process has ended, the simulators have this long to close before the JVM
   * halts.
   */
  private static final int GRACE_MILLIS_AFTER_PYTHON_EXITS = 1000;

  private final DataInputStream requests;
  private final DataOutputStream replies;

  /**
   * Opens the pipes that were inherited from Python. Each argument is the number of a file
   * descriptor, or on Windows of a handle.
   */
  PythonPipes(String requestPipe, String replyPipe, String lifeline)
      throws ReflectiveOperationException {
    InputStream in = new FileInputStream(inheritedDescriptor(requestPipe));
    requests = new DataInputStream(new BufferedInputStream(in, BUFFER_BYTES));
    FileOutputStream out = new FileOutputStream(inheritedDescriptor(replyPipe));
    replies = new DataOutputStream(new BufferedOutputStream(out, BUFFER_BYTES));
    InputStream python = new FileInputStream(inheritedDescriptor(lifeline));
    Thread watchdog = new Thread(() -> haltJvmWhenPipeCloses(python), "sb2jvm watchdog");
    watchdog.setDaemon(true);
    watchdog.start();
  }

  /** Waits for a request from Python, and returns its kind, or -1 if Python has closed the pipe. */
  int readRequestKind() throws IOException {
    return requests.read();
  }

  ByteBuffer readRequestBody() throws IOException {
    byte[] body = new byte[requests.readInt()];
    requests.readFully(body);
    return ByteBuffer.wrap(body).order(ByteOrder.LITTLE_ENDIAN);
  }

  void writeReply(int kind, List<byte[]> body) throws IOException {
    int length = 0;
    for (byte[] part : body) {
      length = Math.addExact(length, part.length);
    }
    replies.write(kind);
    replies.writeInt(length);
    for (byte[] part : body) {
      replies.write(part);
    }
    replies.flush();
  }

  /**
   * Returns the file descriptor of an inherited pipe. Java has no public way to do so, so this uses
   * reflection, for which Python starts the JVM with {@code java.io} opened.
   */
  private static FileDescriptor inheritedDescriptor(String number)
      throws ReflectiveOperationException {
    boolean windows = File.separatorChar == '\\';
    Field field = FileDescriptor.class.getDeclaredField(windows ? "handle" : "fd");
    field.setAccessible(true);
    FileDescriptor descriptor = new FileDescriptor();
    field.setInt(descriptor, Integer.parseInt(number));
    return descriptor;
  }

  /**
   * Halts the JVM soon after the Python process ends. Python never writes to the {@code lifeline}
   * pipe, and the system closes it however Python ends.
   */
  private static void haltJvmWhenPipeCloses(InputStream lifeline) {
    try {
      lifeline.read();
      Thread.sleep(GRACE_MILLIS_AFTER_PYTHON_EXITS);
    } catch (IOException | InterruptedException e) {
      e.printStackTrace();
    }
    Runtime.getRuntime().halt(1);
  }
}
