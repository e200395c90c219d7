package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.sb2jvm.MessageAssertions.assertRefused;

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

/**
 * Tests {@link Policy#selfTest}, on exports into which the trainer's recorded steps are inserted as
 * the self-test.
 */
class SelfTestTest {
  @TempDir Path folder;

  private static String encodeAsBase64(float[][] rows) {
    ByteBuffer bytes = ByteBuffer.allocate(rows.length * rows[0].length * Float.BYTES);
    Arrays.stream(rows).forEach(bytes.order(ByteOrder.LITTLE_ENDIAN).asFloatBuffer()::put);
    return Base64.getEncoder().encodeToString(bytes.array());
  }

  private static EditedExport exportWithSelfTestRows(Fixture fixture, Engine engine)
      throws IOException {
    EditedExport export =
        new EditedExport(fixture, engine).setMetadata("test.rows", "" + fixture.rowCount());
    for (String name : List.of("obs", "action", "episode_start", "mask", "prev_reward")) {
      if (fixture.hasRecordedArray(name)) {
        export.setMetadata("test." + name, encodeAsBase64(fixture.recordedArray(name)));
      }
    }
    return export;
  }

  /**
   * Returns an export of a stateless policy whose self-test holds the given recorded steps, with
   * {@code shift} added to the first entry of the first action.
   */
  private static EditedExport exportWithShiftedStoredAction(
      Fixture fixture, int[] rows, double shift) throws IOException {
    float[][] observations = new float[rows.length][];
    float[][] actions = new float[rows.length][];
    for (int i = 0; i < rows.length; i++) {
      observations[i] = fixture.observation(rows[i]);
      actions[i] = fixture.recordedArray("action")[rows[i]].clone();
    }
    actions[0][0] += (float) shift;
    return new EditedExport(fixture, Engine.JAVA)
        .setMetadata("test.rows", "" + rows.length)
        .setMetadata("test.obs", encodeAsBase64(observations))
        .setMetadata("test.action", encodeAsBase64(actions));
  }

  private void assertSelfTestTolerance(double tolerance, int[] rows, double bound)
      throws IOException {
    for (double factor : new double[] {0.95, 1.05}) {
      EditedExport export =
          exportWithShiftedStoredAction(Fixture.GAUSSIAN, rows, factor * tolerance);
      export.setMetadata("action.0.low", "" + -bound).setMetadata("action.0.high", "" + bound);
      Policy policy = export.withValidChecksum().load(folder);
      if (factor < 1) {
        assertEquals(rows.length, policy.selfTest());
      } else {
        assertRefused(PolicyException.class, policy::selfTest, "row 0");
      }
    }
  }

  /**
   * Returns the index of a recorded step whose first action entry has a magnitude from {@code
   * least} to {@code greatest}.
   */
  private static int rowWithActionMagnitudeBetween(double least, double greatest) {
    float[][] actions = Fixture.GAUSSIAN.recordedArray("action");
    return IntStream.range(0, actions.length)
        .filter(row -> Math.abs(actions[row][0]) >= least && Math.abs(actions[row][0]) <= greatest)
        .findFirst()
        .orElseThrow();
  }

  @EachEngine
  void replaysEpisodesMasksAndRewards(Engine engine) throws IOException {
    for (Fixture fixture : List.of(Fixture.GAUSSIAN, Fixture.REQUIRED_MASK, Fixture.REWARDED)) {
      try (Policy policy =
          exportWithSelfTestRows(fixture, engine).withValidChecksum().load(folder)) {
        assertEquals(fixture.rowCount(), policy.selfTest());
      }
    }
  }

  @Test
  void theToleranceFollowsAnEntrysLargestValueInAnyRow() throws IOException {
    assertSelfTestTolerance(
        1e-5 + 1e-4,
        new int[] {rowWithActionMagnitudeBetween(0, 0.5), rowWithActionMagnitudeBetween(1, 1)},
        0.1);
  }

  @Test
  void theToleranceOfSmallValuesFollowsTheBoundsUpToOne() throws IOException {
    int[] small = {rowWithActionMagnitudeBetween(0, 0.5)};
    assertSelfTestTolerance(1e-5 + 0.7e-4, small, 0.7);
    assertSelfTestTolerance(1e-5 + 1e-4, small, Double.POSITIVE_INFINITY);
  }

  @Test
  void discreteValuesHaveNoTolerance() throws IOException {
    Policy policy =
        exportWithShiftedStoredAction(Fixture.CATEGORICAL, new int[] {0}, 1e-6)
            .withValidChecksum()
            .load(folder);
    assertRefused(PolicyException.class, policy::selfTest, "row 0");
  }

  @Test
  void anExportWithoutStoredRowsFailsTheSelfTest() {
    Policy policy = Fixture.GAUSSIAN.sharedPolicy(Engine.JAVA);
    assertFalse(policy.hasSelfTest());
    assertRefused(UnsupportedOperationException.class, policy::selfTest, "--python");
  }

  @Test
  void rowsOfTheWrongSizeAreRefusedAtLoad() throws IOException {
    EditedExport export =
        exportWithSelfTestRows(Fixture.GAUSSIAN, Engine.JAVA)
            .setMetadata("test.rows", "2000000000");
    assertRefused(
        PolicyException.class, () -> export.withValidChecksum().load(folder), "sb2jvm.test.obs");
  }
}
