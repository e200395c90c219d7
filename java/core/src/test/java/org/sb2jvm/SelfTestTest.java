package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.sb2jvm.Checks.assertRefused;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** {@link Policy#selfTest}, on exports that are given their case's recorded rows. */
class SelfTestTest {
  @TempDir Path folder;

  private static String encode(float[][] rows) {
    ByteBuffer bytes = ByteBuffer.allocate(rows.length * rows[0].length * Float.BYTES);
    Arrays.stream(rows).forEach(bytes.order(ByteOrder.LITTLE_ENDIAN).asFloatBuffer()::put);
    return Base64.getEncoder().encodeToString(bytes.array());
  }

  private static EditedExport withRows(Fixture fixture, Engine engine) throws IOException {
    EditedExport export = new EditedExport(fixture, engine).set("test.rows", "" + fixture.rows());
    for (String name : List.of("obs", "action", "episode_start", "mask", "prev_reward")) {
      if (fixture.has(name)) {
        export.set("test." + name, encode(fixture.column(name)));
      }
    }
    return export;
  }

  /** Stores those rows of a fixture without state, with the first entry of the first one moved. */
  private static EditedExport withShift(Fixture fixture, int[] rows, double shift)
      throws IOException {
    float[][] observations = new float[rows.length][];
    float[][] actions = new float[rows.length][];
    for (int i = 0; i < rows.length; i++) {
      observations[i] = fixture.observation(rows[i]);
      actions[i] = fixture.column("action")[rows[i]].clone();
    }
    actions[0][0] += (float) shift;
    return new EditedExport(fixture, Engine.JAVA)
        .set("test.rows", "" + rows.length)
        .set("test.obs", encode(observations))
        .set("test.action", encode(actions));
  }

  private void assertTolerance(double tolerance, int[] rows, double bound) throws IOException {
    for (double factor : new double[] {0.95, 1.05}) {
      EditedExport export = withShift(Fixture.GAUSSIAN, rows, factor * tolerance);
      export.set("action.0.low", "" + -bound).set("action.0.high", "" + bound);
      Policy policy = export.sign().load(folder);
      if (factor < 1) {
        assertEquals(rows.length, policy.selfTest());
      } else {
        assertRefused(PolicyException.class, policy::selfTest, "row 0");
      }
    }
  }

  /** Returns a row whose first entry has a magnitude within that range. */
  private static int rowBetween(double least, double greatest) {
    float[][] actions = Fixture.GAUSSIAN.column("action");
    return IntStream.range(0, actions.length)
        .filter(row -> Math.abs(actions[row][0]) >= least && Math.abs(actions[row][0]) <= greatest)
        .findFirst()
        .orElseThrow();
  }

  @EachEngine
  void replaysEpisodesMasksAndRewards(Engine engine) throws IOException {
    for (Fixture fixture : List.of(Fixture.GAUSSIAN, Fixture.REQUIRED_MASK, Fixture.REWARDED)) {
      try (Policy policy = withRows(fixture, engine).sign().load(folder)) {
        assertEquals(fixture.rows(), policy.selfTest());
      }
    }
  }

  @Test
  void theToleranceFollowsAnEntrysLargestValueInAnyRow() throws IOException {
    assertTolerance(1e-5 + 1e-4, new int[] {rowBetween(0, 0.5), rowBetween(1, 1)}, 0.1);
  }

  @Test
  void theToleranceOfSmallValuesFollowsTheBoundsUpToOne() throws IOException {
    int[] small = {rowBetween(0, 0.5)};
    assertTolerance(1e-5 + 0.7e-4, small, 0.7);
    assertTolerance(1e-5 + 1e-4, small, Double.POSITIVE_INFINITY);
  }

  @Test
  void discreteValuesHaveNoTolerance() throws IOException {
    Policy policy = withShift(Fixture.CATEGORICAL, new int[] {0}, 1e-6).sign().load(folder);
    assertRefused(PolicyException.class, policy::selfTest, "row 0");
  }

  @Test
  void anExportWithoutRowsDoesNotPass() {
    Policy policy = Fixture.GAUSSIAN.policy(Engine.JAVA);
    assertFalse(policy.hasSelfTest());
    assertRefused(UnsupportedOperationException.class, policy::selfTest, "--python");
  }

  @Test
  void rowsOfTheWrongSizeAreRefusedAtLoad() throws IOException {
    EditedExport export = withRows(Fixture.GAUSSIAN, Engine.JAVA).set("test.rows", "2000000000");
    assertRefused(PolicyException.class, () -> export.sign().load(folder), "sb2jvm.test.obs");
  }
}
