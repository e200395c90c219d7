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

/** Writes recorded steps as a NumPy {@code .npz} file. docs/verify.md defines its arrays. */
final class RecordedStepsWriter {
  /** A {@code .npy} file of version 1.0 starts with these bytes. */
  private static final byte[] NPY_MAGIC = {(byte) 0x93, 'N', 'U', 'M', 'P', 'Y', 1, 0};

  private final List<RecordedStep> rows;
  private final ZipOutputStream zip;
  private final DataOutputStream out;

  private RecordedStepsWriter(List<RecordedStep> rows, ZipOutputStream zip) {
    this.rows = rows;
    this.zip = zip;
    out = new DataOutputStream(new BufferedOutputStream(zip));
  }

  /**
   * Writes the steps to a {@code .npz} file. There must be at least one, and all must agree in the
   * lengths of their observations, actions and masks.
   */
  static void write(List<RecordedStep> rows, Path path) throws IOException {
    try (ZipOutputStream zip =
        new ZipOutputStream(new BufferedOutputStream(Files.newOutputStream(path)))) {
      // Higher compression levels take several times as long, and gain little on numbers.
      zip.setLevel(1);
      RecordedStepsWriter file = new RecordedStepsWriter(rows, zip);
      file.writeObservations();
      file.writeActions();
      file.writeMasks();
      file.writeEpisodeStartsAndRewards();
      file.out.flush();
    }
  }

  private void writeObservations() throws IOException {
    boolean asDoubles = rows.stream().anyMatch(row -> row.doubles != null);
    startNpyArray("obs", asDoubles ? ">f8" : ">f4", rows.get(0).observationLength());
    for (RecordedStep row : rows) {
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
    startNpyArray("action", ">f4", rows.get(0).action.length);
    for (RecordedStep row : rows) {
      for (float value : row.action) {
        out.writeFloat(value);
      }
    }
  }

  /**
   * Writes the action masks, unless no step has one. A step without a mask is written as allowing
   * every choice.
   */
  private void writeMasks() throws IOException {
    RecordedStep masked = rows.stream().filter(row -> row.mask != null).findFirst().orElse(null);
    if (masked == null) {
      return;
    }
    startNpyArray("mask", "|b1", masked.mask.length);
    for (RecordedStep row : rows) {
      for (int i = 0; i < masked.mask.length; i++) {
        out.writeBoolean(row.mask == null || row.mask[i]);
      }
    }
  }

  private void writeEpisodeStartsAndRewards() throws IOException {
    startNpyArray("episode_start", "|b1", "");
    for (RecordedStep row : rows) {
      out.writeBoolean(row.startsEpisode);
    }
    startNpyArray("prev_reward", ">f8", "");
    for (RecordedStep row : rows) {
      out.writeDouble(row.previousReward);
    }
  }

  private void startNpyArray(String name, String type, int width) throws IOException {
    startNpyArray(name, type, Integer.toString(width));
  }

  /**
   * Writes the header of a {@code .npy} array with a row for each step. An empty {@code width}
   * makes the array one-dimensional.
   */
  private void startNpyArray(String name, String type, String width) throws IOException {
    out.flush();
    zip.putNextEntry(new ZipEntry(name + ".npy"));
    String shape = "(" + rows.size() + ", " + width + ")";
    StringBuilder header =
        new StringBuilder(
            "{'descr': '" + type + "', 'fortran_order': False, 'shape': " + shape + "}");
    // The .npy format pads the header so that the numbers start at a multiple of 64 bytes.
    while ((NPY_MAGIC.length + Short.BYTES + header.length() + 1) % 64 != 0) {
      header.append(' ');
    }
    header.append('\n');
    out.write(NPY_MAGIC);
    out.writeShort(Short.reverseBytes((short) header.length()));
    out.write(header.toString().getBytes(US_ASCII));
  }

  /**
   * Holds one recorded step. Its observation is in either {@code floats} or {@code doubles}. It is
   * immutable.
   */
  static final class RecordedStep {
    /**
     * The JVM needs about this many bytes for one recorded step's objects, besides their numbers.
     */
    private static final int OBJECT_OVERHEAD_BYTES = 100;

    private final float[] floats;
    private final double[] doubles;
    private final boolean[] mask;
    private final float[] action;
    private final boolean startsEpisode;
    private final double previousReward;

    RecordedStep(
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

    long memoryBytes() {
      long observationBytes =
          (long) observationLength() * (floats != null ? Float.BYTES : Double.BYTES);
      long maskBytes = mask == null ? 0 : mask.length;
      return observationBytes
          + maskBytes
          + (long) action.length * Float.BYTES
          + OBJECT_OVERHEAD_BYTES;
    }
  }
}
