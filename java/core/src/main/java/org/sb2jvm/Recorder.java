package org.sb2jvm;

import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Objects;

/**
 * Records one agent's observations and actions, and saves them in the file that {@code sb2jvm
 * verify} replays.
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

  // Later steps must match these array lengths. Each is -1 until the first such array is added.
  private int observationLength = -1;
  private int actionLength = -1;
  private int maskLength = -1;

  /** Creates a recorder that uses up to 100 MB of memory. */
  public Recorder() {
    this(DEFAULT_MAX_BYTES);
  }

  /** Creates a recorder that uses up to about {@code maxBytes} bytes of memory. */
  public Recorder(long maxBytes) {
    if (maxBytes < 1) {
      throw new IllegalArgumentException("Expected a limit of at least 1 byte, found " + maxBytes);
    }
    this.maxBytes = maxBytes;
  }

  /**
   * Records a step: the observation that the policy got, and the action that the environment then
   * received. The arrays are copied.
   *
   * @throws IllegalArgumentException if an array's length differs from that in earlier steps
   */
  public void add(float[] observation, float[] action) {
    addStep(observation.clone(), null, null, action);
  }

  /** Records a step as {@link #add(float[], float[])} does, together with its action mask. */
  public void add(float[] observation, boolean[] allowed, float[] action) {
    addStep(observation.clone(), null, MaskValidator.requireNonNullMask(allowed).clone(), action);
  }

  /** Records a step as {@link #add(float[], float[])} does, for an observation of doubles. */
  public void add(double[] observation, float[] action) {
    addStep(null, observation.clone(), null, action);
  }

  /**
   * Records a step as {@link #add(float[], boolean[], float[])} does, for an observation of
   * doubles.
   */
  public void add(double[] observation, boolean[] allowed, float[] action) {
    addStep(null, observation.clone(), MaskValidator.requireNonNullMask(allowed).clone(), action);
  }

  /** Records the reward for the last action. Only a policy that reads rewards needs it. */
  public synchronized void reward(double reward) {
    this.reward = reward;
  }

  /** Ends the recorded episode, so that the next step starts a new one. */
  public synchronized void reset() {
    if (!running.rows.isEmpty()) {
      finished.add(running);
    }
    running = new Episode();
  }

  /** Returns how many steps were added, including those that the memory limit dropped. */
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
    List<RecordedStepsWriter.RecordedStep> rows = copyOfKeptSteps();
    if (rows.isEmpty()) {
      throw new IllegalStateException(
          "The recorder holds no step. Add some, within its limit of " + maxBytes + " bytes");
    }
    RecordedStepsWriter.write(rows, path);
    return rows.size();
  }

  private synchronized List<RecordedStepsWriter.RecordedStep> copyOfKeptSteps() {
    List<RecordedStepsWriter.RecordedStep> rows = new ArrayList<>();
    for (Episode episode : finished) {
      rows.addAll(episode.rows);
    }
    rows.addAll(running.rows);
    return rows;
  }

  private synchronized void addStep(
      float[] floats, double[] doubles, boolean[] mask, float[] action) {
    Objects.requireNonNull(action, "The action is null");
    boolean isFirst = running.rows.isEmpty();
    RecordedStepsWriter.RecordedStep row =
        new RecordedStepsWriter.RecordedStep(
            floats, doubles, mask, action.clone(), isFirst, isFirst ? 0 : reward);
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
    if (!running.outgrewLimit && dropOldStepsToFit(row.memoryBytes())) {
      running.rows.add(row);
      bytes += row.memoryBytes();
    } else {
      running.outgrewLimit = true;
    }
  }

  private static void requireLength(String array, int length, int earlier) {
    if (earlier >= 0 && length != earlier) {
      throw new IllegalArgumentException(
          "The " + array + " has " + length + " entries, expected " + earlier + " as before");
    }
  }

  /**
   * Drops steps of finished episodes, oldest episode first, until {@code needed} bytes are free.
   * Returns whether that many are free.
   */
  private boolean dropOldStepsToFit(long needed) {
    while (!finished.isEmpty() && bytes + needed > maxBytes) {
      Episode oldest = finished.getFirst();
      // An episode that outgrew the memory limit may be nearly the whole recording, so it loses one
      // step at a time from its end.
      int kept = oldest.outgrewLimit ? oldest.rows.size() - 1 : 0;
      while (oldest.rows.size() > kept) {
        bytes -= oldest.rows.remove(oldest.rows.size() - 1).memoryBytes();
      }
      if (oldest.rows.isEmpty()) {
        finished.removeFirst();
      }
    }
    return bytes + needed <= maxBytes;
  }

  private static final class Episode {
    final List<RecordedStepsWriter.RecordedStep> rows = new ArrayList<>();

    /**
     * This is true if the episode outgrew the memory limit, so that only its first steps are kept.
     */
    boolean outgrewLimit;
  }
}
