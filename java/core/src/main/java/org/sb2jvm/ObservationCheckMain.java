package org.sb2jvm;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * This is the program with which Python's {@code evaluate} checks the observations of a Python
 * environment.
 *
 * <p>Its standard input holds the count of an export's metadata keys, then each key and its value
 * as a length and UTF-8, then observations as doubles. It writes one finding a line to the file
 * that its argument names.
 */
final class ObservationCheckMain {
  private ObservationCheckMain() {}

  public static void main(String[] arguments) throws IOException {
    DataInputStream input = new DataInputStream(new BufferedInputStream(System.in));
    Map<String, String> metadata = new HashMap<>();
    for (int left = input.readInt(); left > 0; left--) {
      metadata.put(readText(input), readText(input));
    }
    MetadataReader keys = new MetadataReader(metadata);
    Space space = new Space(keys.withPrefix("observation"));
    ObservationCheck check = new ObservationCheck(space, keys);
    double[] observation = new double[space.size()];
    byte[] bytes = new byte[space.size() * Double.BYTES];
    while (tryReadFully(bytes, input)) {
      ByteBuffer.wrap(bytes).asDoubleBuffer().get(observation);
      check.add(observation);
    }
    List<String> lines = new ArrayList<>();
    for (ObservationFinding finding : check.findings()) {
      lines.add(finding.toString());
    }
    Files.write(Paths.get(arguments[0]), lines, UTF_8);
  }

  private static String readText(DataInputStream input) throws IOException {
    byte[] bytes = new byte[input.readInt()];
    input.readFully(bytes);
    return new String(bytes, UTF_8);
  }

  /** Fills the array from the input and returns true, or returns false at the input's end. */
  private static boolean tryReadFully(byte[] bytes, DataInputStream input) throws IOException {
    try {
      input.readFully(bytes);
      return true;
    } catch (EOFException end) {
      return false;
    }
  }
}
