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
 * The anonymous pipes that this JVM inherited from Python. No other process can open them, and the
 * standard streams stay the simulator's own.
 *
 * <p>A message is its kind, as one byte; the length of its body, as a big-endian int; and the body.
 */
final class Pipes {
  private static final int BUFFER_BYTES = 1 << 16;

  /** After Python has gone, the simulators have this long to close. */
  private static final int GRACE_MILLISECONDS = 1000;

  private final DataInputStream requests;
  private final DataOutputStream replies;

  /** Takes each pipe as the number of its descriptor, or on Windows of its handle. */
  Pipes(String requestPipe, String replyPipe, String lifeline) throws ReflectiveOperationException {
    InputStream in = new FileInputStream(inherited(requestPipe));
    requests = new DataInputStream(new BufferedInputStream(in, BUFFER_BYTES));
    FileOutputStream out = new FileOutputStream(inherited(replyPipe));
    replies = new DataOutputStream(new BufferedOutputStream(out, BUFFER_BYTES));
    InputStream python = new FileInputStream(inherited(lifeline));
    Thread watchdog = new Thread(() -> haltWhenClosed(python), "sb2jvm watchdog");
    watchdog.setDaemon(true);
    watchdog.start();
  }

  /** Waits for a request, and returns its kind, or -1 if Python has gone. */
  int readKind() throws IOException {
    return requests.read();
  }

  ByteBuffer readBody() throws IOException {
    byte[] body = new byte[requests.readInt()];
    requests.readFully(body);
    return ByteBuffer.wrap(body).order(ByteOrder.LITTLE_ENDIAN);
  }

  void reply(int kind, List<byte[]> body) throws IOException {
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

  /** Java has no public way to use an inherited pipe, so Python opens {@code java.io} for this. */
  private static FileDescriptor inherited(String number) throws ReflectiveOperationException {
    boolean windows = File.separatorChar == '\\';
    Field field = FileDescriptor.class.getDeclaredField(windows ? "handle" : "fd");
    field.setAccessible(true);
    FileDescriptor descriptor = new FileDescriptor();
    field.setInt(descriptor, Integer.parseInt(number));
    return descriptor;
  }

  /** Nothing is written to the lifeline. The system closes it however Python ends. */
  private static void haltWhenClosed(InputStream lifeline) {
    try {
      lifeline.read();
      Thread.sleep(GRACE_MILLISECONDS);
    } catch (IOException | InterruptedException e) {
      e.printStackTrace();
    }
    Runtime.getRuntime().halt(1);
  }
}
