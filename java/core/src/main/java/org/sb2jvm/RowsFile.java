package org.sb2jvm;

import static java.nio.charset.StandardCharsets.US_ASCII;

import java.io.BufferedOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.zip.ZipEntry;
import java.util.zip.ZipOutputStream;

/** Writes recorded rows as a NumPy {@code .npz} file. docs/verify.md defines its arrays. */
final class RowsFile {
  /** A {@code .npy} file of version 1.0 starts with these bytes. */
  private static final byte[] MAGIC = {(byte) 0x93, 'N', 'U', 'M', 'P', 'Y', 1, 0};

  private final List<Row> rows;
  private final ZipOutputStream zip;
  private final DataOutputStream out;

  private RowsFile(List<Row> rows, ZipOutputStream zip) {
    this.rows = rows;
    this.zip = zip;
    out = new DataOutputStream(new BufferedOutputStream(zip));
  }

  /** Writes at least one row. The rows' arrays of one kind must all have one length. */
  static void write(List<Row> rows, Path path) throws IOException {
    try (ZipOutputStream zip =
        new ZipOutputStream(new BufferedOutputStream(Files.newOutputStream(path)))) {
      zip.setLevel(1); // Higher levels take several times as long, and gain little on numbers.
      RowsFile file = new RowsFile(rows, zip);
      file.writeObservations();
      file.writeActions();
      file.writeMasks();
      file.writeStartsAndRewards();
      file.out.flush();
    }
  }

  private void writeObservations() throws IOException {
    boolean asDoubles = rows.stream().anyMatch(row -> row.doubles != null);
    startArray("obs", asDoubles ? ">f8" : ">f4", rows.get(0).observationLength());
    for (Row row : rows) {
      for (int i = 0; i < row.observationLength(); i++) {
        if (asDoubles) {
          out.writeDouble(row.doubles != null ? row.doubles[i] : row.floats[i]);
        } else {
          out.writeFloat(row.floats[i]);
        }
      }
    }
  }

  private void writeActions() throws IOException {
    startArray("action", ">f4", rows.get(0).action.length);
    for (Row row : rows) {
      for (float value : row.action) {
        out.writeFloat(value);
      }
    }
  }

  /** Writes nothing if no row has a mask. Otherwise, a row without one allows every choice. */
  private void writeMasks() throws IOException {
    Row masked = rows.stream().filter(row -> row.mask != null).findFirst().orElse(null);
    if (masked == null) {
      return;
    }
    startArray("mask", "|b1", masked.mask.length);
    for (Row row : rows) {
      for (int i = 0; i < masked.mask.length; i++) {
        out.writeBoolean(row.mask == null || row.mask[i]);
      }
    }
  }

  private void writeStartsAndRewards() throws IOException {
    startArray("episode_start", "|b1", "");
    for (Row row : rows) {
      out.writeBoolean(row.startsEpisode);
    }
    startArray("prev_reward", ">f8", "");
    for (Row row : rows) {
      out.writeDouble(row.previousReward);
    }
  }

  private void startArray(String name, String type, int width) throws IOException {
    startArray(name, type, Integer.toString(width));
  }

  /** Starts an array with a line for each row. An empty {@code width} gives it one dimension. */
  private void startArray(String name, String type, String width) throws IOException {
    out.flush();
    zip.putNextEntry(new ZipEntry(name + ".npy"));
    String shape = "(" + rows.size() + ", " + width + ")";
    StringBuilder header =
        new StringBuilder(
            "{'descr': '" + type + "', 'fortran_order': False, 'shape': " + shape + "}");
    // The format pads the header so that the numbers start at a multiple of 64 bytes.
    while ((MAGIC.length + Short.BYTES + header.length() + 1) % 64 != 0) {
      header.append(' ');
    }
    header.append('\n');
    out.write(MAGIC);
    out.writeShort(Short.reverseBytes((short) header.length()));
    out.write(header.toString().getBytes(US_ASCII));
  }

  /** One step. Its observation is in either {@code floats} or {@code doubles}. It is immutable. */
  static final class Row {
    /** The JVM needs about this many bytes for a row's objects, besides their numbers. */
    private static final int OVERHEAD = 100;

    private final float[] floats;
    private final double[] doubles;
    private final boolean[] mask;
    private final float[] action;
    private final boolean startsEpisode;
    private final double previousReward;

    Row(
        float[] floats,
        double[] doubles,
        boolean[] mask,
        float[] action,
        boolean startsEpisode,
        double previousReward) {
      this.floats = floats;
      this.doubles = doubles;
      this.mask = mask;
      this.action = action;
      this.startsEpisode = startsEpisode;
      this.previousReward = previousReward;
    }

    int observationLength() {
      return floats != null ? floats.length : doubles.length;
    }

    long bytes() {
      long observationBytes =
          (long) observationLength() * (floats != null ? Float.BYTES : Double.BYTES);
      long maskBytes = mask == null ? 0 : mask.length;
      return observationBytes + maskBytes + (long) action.length * Float.BYTES + OVERHEAD;
    }
  }
}
