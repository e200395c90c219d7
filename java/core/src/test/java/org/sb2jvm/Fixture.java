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

/** Real exports with their trainers' recorded rows, from tests/support/java_fixtures.py. */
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

  Path file(String name) {
    return Path.of(System.getProperty("fixtures"), name().toLowerCase(Locale.ROOT), name);
  }

  /** Returns the export for that engine, which has sampling where the policy allows. */
  Path export(Engine engine) {
    return file(engine == Engine.TENSORFLOW ? "savedmodel" : "model.onnx");
  }

  /** Returns a new policy, for a test that closes it. */
  Policy load(Engine engine) {
    return Policy.load(export(engine), engine);
  }

  /** Returns the policy that all other tests share. */
  Policy policy(Engine engine) {
    return policies.computeIfAbsent(engine, this::load);
  }

  /** Returns a recorded array, such as {@code obs}; empty if the case has none. */
  float[][] column(String name) {
    return columns.computeIfAbsent(name, key -> readCsv(file(key + ".csv")));
  }

  boolean has(String column) {
    return column(column).length > 0;
  }

  int rows() {
    return column("obs").length;
  }

  float[] observation(int row) {
    return column("obs")[row].clone();
  }

  double[] wideObservation(int row) {
    float[] narrow = observation(row);
    double[] wide = new double[narrow.length];
    for (int i = 0; i < wide.length; i++) {
      wide[i] = narrow[i];
    }
    return wide;
  }

  boolean[] mask(int row) {
    float[] mask = column("mask")[row];
    boolean[] allowed = new boolean[mask.length];
    for (int i = 0; i < mask.length; i++) {
      allowed[i] = mask[i] != 0;
    }
    return allowed;
  }

  /** Makes the calls that come between two actions. */
  void prepare(PolicyRunner runner, int row) {
    if (has("episode_start") && column("episode_start")[row][0] != 0) {
      runner.reset();
    }
    if (has("prev_reward")) {
      runner.reward(column("prev_reward")[row][0]);
    }
  }

  /** Checks the runner's actions for the rows from {@code first} up to {@code end}. */
  void replay(PolicyRunner runner, int first, int end) {
    for (int row = first; row < end; row++) {
      prepare(runner, row);
      float[] observation = observation(row);
      assertAction(
          row,
          has("mask") ? runner.getAction(observation, mask(row)) : runner.getAction(observation));
    }
  }

  void replay(PolicyRunner runner) {
    replay(runner, 0, rows());
  }

  void assertAction(int row, float[] actual) {
    assertRecorded("action", row, actual);
  }

  /** Compares with the corpus's tolerance, within which whole numbers must be equal. */
  void assertRecorded(String name, int row, float[] actual) {
    float[] expected = has(name) ? column(name)[row] : new float[0];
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
          .map(Csv::narrow)
          .toArray(float[][]::new);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
