package org.sb2jvm;

import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Objects;

/**
 * Notes one agent's steps, and saves them as the rows that {@code sb2jvm verify} replays.
 *
 * <pre>{@code
 * Recorder recorder = new Recorder();
 * recorder.add(observation, action);   // At each step.
 * recorder.reset();                    // Before each new episode.
 * recorder.save(Paths.get("rows.npz"));
 * }</pre>
 *
 * <p>It keeps the newest whole episodes that fit into its limit. Of an episode that alone outgrows
 * the limit, it keeps the first steps, since a policy with state can be replayed only from an
 * episode's start. Another thread may save while the agent plays.
 */
public final class Recorder {
  private static final long DEFAULT_MAX_BYTES = 100_000_000;

  private final long maxBytes;
  private final Deque<Episode> finished = new ArrayDeque<>();
  private Episode running = new Episode();
  private long bytes;
  private long stepsSeen;
  private double reward;

  // Each length is that of the first array of its kind, or -1 before there was one.
  private int observationLength = -1;
  private int actionLength = -1;
  private int maskLength = -1;

  /** Creates a recorder that takes up to 100 MB. */
  public Recorder() {
    this(DEFAULT_MAX_BYTES);
  }

  /** Creates a recorder that takes up to about that many bytes of memory. */
  public Recorder(long maxBytes) {
    if (maxBytes < 1) {
      throw new IllegalArgumentException("Expected a limit of at least 1 byte, found " + maxBytes);
    }
    this.maxBytes = maxBytes;
  }

  /**
   * Notes a step: the observation that the policy got, and the action that the environment then
   * received. The arrays are copied.
   *
   * @throws IllegalArgumentException if an array's length differs from that in earlier steps
   */
  public void add(float[] observation, float[] action) {
    addRow(observation.clone(), null, null, action);
  }

  /** Does as {@link #add(float[], float[])}, for a step with a mask. */
  public void add(float[] observation, boolean[] allowed, float[] action) {
    addRow(observation.clone(), null, MaskRule.given(allowed).clone(), action);
  }

  /** Does as {@link #add(float[], float[])}, for doubles. */
  public void add(double[] observation, float[] action) {
    addRow(null, observation.clone(), null, action);
  }

  /** Does as {@link #add(float[], boolean[], float[])}, for doubles. */
  public void add(double[] observation, boolean[] allowed, float[] action) {
    addRow(null, observation.clone(), MaskRule.given(allowed).clone(), action);
  }

  /** Notes the reward for the last action. Only a policy that reads rewards needs it. */
  public synchronized void reward(double reward) {
    this.reward = reward;
  }

  /** Starts a new episode. */
  public synchronized void reset() {
    if (!running.rows.isEmpty()) {
      finished.add(running);
    }
    running = new Episode();
  }

  /** Returns how many steps were added, whether or not they were kept. */
  public synchronized long stepsSeen() {
    return stepsSeen;
  }

  /**
   * Writes the kept steps as a NumPy {@code .npz} file, and goes on recording.
   *
   * @return the number of steps written, which is below {@link #stepsSeen} if some were dropped
   * @throws IllegalStateException if there is no step to write
   */
  public int save(Path path) throws IOException {
    List<RowsFile.Row> rows = keptRows();
    if (rows.isEmpty()) {
      throw new IllegalStateException(
          "The recorder holds no step. Add some, within its limit of " + maxBytes + " bytes");
    }
    RowsFile.write(rows, path);
    return rows.size();
  }

  private synchronized List<RowsFile.Row> keptRows() {
    List<RowsFile.Row> rows = new ArrayList<>();
    for (Episode episode : finished) {
      rows.addAll(episode.rows);
    }
    rows.addAll(running.rows);
    return rows;
  }

  private synchronized void addRow(
      float[] floats, double[] doubles, boolean[] mask, float[] action) {
    Objects.requireNonNull(action, "The action is null");
    boolean isFirst = running.rows.isEmpty();
    RowsFile.Row row =
        new RowsFile.Row(floats, doubles, mask, action.clone(), isFirst, isFirst ? 0 : reward);
    requireLength("observation", row.observationLength(), observationLength);
    requireLength("action", action.length, actionLength);
    if (mask != null) {
      requireLength("mask", mask.length, maskLength);
      maskLength = mask.length;
    }
    observationLength = row.observationLength();
    actionLength = action.length;
    reward = 0;
    stepsSeen++;
    if (!running.isCut && makeRoom(row.bytes())) {
      running.rows.add(row);
      bytes += row.bytes();
    } else {
      running.isCut = true;
    }
  }

  private static void requireLength(String array, int length, int earlier) {
    if (earlier >= 0 && length != earlier) {
      throw new IllegalArgumentException(
          "The " + array + " has " + length + " entries, expected " + earlier + " as before");
    }
  }

  /** Drops rows of finished episodes until that many bytes are free. Returns whether they are. */
  private boolean makeRoom(long needed) {
    while (!finished.isEmpty() && bytes + needed > maxBytes) {
      Episode oldest = finished.getFirst();
      // An episode that was cut may be nearly all that there is, so it gives up one row at a time.
      int kept = oldest.isCut ? oldest.rows.size() - 1 : 0;
      while (oldest.rows.size() > kept) {
        bytes -= oldest.rows.remove(oldest.rows.size() - 1).bytes();
      }
      if (oldest.rows.isEmpty()) {
        finished.removeFirst();
      }
    }
    return bytes + needed <= maxBytes;
  }

  private static final class Episode {
    final List<RowsFile.Row> rows = new ArrayList<>();

    /** Whether the episode outgrew the limit, so that only its first rows are kept. */
    boolean isCut;
  }
}
