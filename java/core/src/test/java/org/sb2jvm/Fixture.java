package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Lists the real exported policies that tests use, each with the steps that its trainer recorded.
 * tests/support/java_fixtures.py writes them.
 */
enum Fixture {
  CATEGORICAL,
  BERNOULLI,
  GAUSSIAN,
  SQUASHED,
  DETERMINISTIC,
  RECURRENT,
  DICT,
  REQUIRED_MASK,
  OPTIONAL_MASK,
  OBSERVED_MASK,
  REWARDED,
  TANH,
  RELU,
  CLIPPED,
  STACKED;

  private final Map<String, float[][]> columns = new ConcurrentHashMap<>();
  private final Map<Engine, Policy> policies = new ConcurrentHashMap<>();

  Path filePath(String name) {
    return Path.of(System.getProperty("fixtures"), name().toLowerCase(Locale.ROOT), name);
  }

  /**
   * Returns the path of the export that the given engine runs. It supports sampling if the policy
   * is stochastic.
   */
  Path exportPath(Engine engine) {
    return filePath(engine == Engine.TENSORFLOW ? "savedmodel" : "model.onnx");
  }

  /** Loads a fresh copy of the policy, for a test that closes it. */
  Policy loadNewPolicy(Engine engine) {
    return Policy.load(exportPath(engine), engine);
  }

  /** Returns a cached policy that tests share, and must not close. */
  Policy sharedPolicy(Engine engine) {
    return policies.computeIfAbsent(engine, this::loadNewPolicy);
  }

  /**
   * Returns an array that the trainer recorded, such as {@code obs}. It is empty if this policy has
   * no such recording.
   */
  float[][] recordedArray(String name) {
    return columns.computeIfAbsent(name, key -> readCsv(filePath(key + ".csv")));
  }

  boolean hasRecordedArray(String column) {
    return recordedArray(column).length > 0;
  }

  int rowCount() {
    return recordedArray("obs").length;
  }

  float[] observation(int row) {
    return recordedArray("obs")[row].clone();
  }

  double[] observationAsDoubles(int row) {
    float[] narrow = observation(row);
    double[] wide = new double[narrow.length];
    for (int i = 0; i < wide.length; i++) {
      wide[i] = narrow[i];
    }
    return wide;
  }

  boolean[] mask(int row) {
    float[] mask = recordedArray("mask")[row];
    boolean[] allowed = new boolean[mask.length];
    for (int i = 0; i < mask.length; i++) {
      allowed[i] = mask[i] != 0;
    }
    return allowed;
  }

  /**
   * Resets the runner and gives it the last reward, as the recording requires before the step
   * {@code row}.
   */
  void resetAndRewardAsRecorded(PolicyRunner runner, int row) {
    if (hasRecordedArray("episode_start") && recordedArray("episode_start")[row][0] != 0) {
      runner.reset();
    }
    if (hasRecordedArray("prev_reward")) {
      runner.reward(recordedArray("prev_reward")[row][0]);
    }
  }

  /**
   * Replays the recorded steps from {@code first} up to {@code end}, and asserts that the runner
   * gives the trainer's actions.
   */
  void replayAndAssertActions(PolicyRunner runner, int first, int end) {
    for (int row = first; row < end; row++) {
      resetAndRewardAsRecorded(runner, row);
      float[] observation = observation(row);
      assertAction(
          row,
          hasRecordedArray("mask")
              ? runner.getAction(observation, mask(row))
              : runner.getAction(observation));
    }
  }

  void replayAndAssertActions(PolicyRunner runner) {
    replayAndAssertActions(runner, 0, rowCount());
  }

  void assertAction(int row, float[] actual) {
    assertMatchesRecorded("action", row, actual);
  }

  /**
   * Asserts that values match one row of a recorded array, within a tolerance so small that
   * discrete values must be equal.
   */
  void assertMatchesRecorded(String name, int row, float[] actual) {
    float[] expected = hasRecordedArray(name) ? recordedArray(name)[row] : new float[0];
    assertEquals(expected.length, actual.length);
    for (int i = 0; i < expected.length; i++) {
      double tolerance = 1e-5 + 1e-4 * Math.abs(expected[i]);
      assertEquals(expected[i], actual[i], tolerance, () -> this + " " + name + ", row " + row);
    }
  }

  private static float[][] readCsv(Path file) {
    if (!Files.exists(file)) {
      return new float[0][];
    }
    try {
      return Arrays.stream(Csv.parse(Files.readString(file)))
          .map(Csv::toFloats)
          .toArray(float[][]::new);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
