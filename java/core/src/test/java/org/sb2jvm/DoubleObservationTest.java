package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.sb2jvm.MessageAssertions.assertRefused;

import java.io.IOException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.io.TempDir;

/**
 * Tests that a policy which normalizes Unix timestamps gets the digits of a double observation that
 * a float loses. It runs the stored exports of format 2, against the trainer's actions.
 */
class DoubleObservationTest {
  private static final double[][] OBSERVATIONS = Csv.readResource("/format-2/obs.csv");
  private static final double[][] ACTIONS = Csv.readResource("/format-2/action.csv");

  private static Policy loadFormatTwoExport(Engine engine) {
    return ReleasedFilesTest.loadReleasedExport("/format-2", engine);
  }

  private static void assertTrainersActions(float[][] actions) {
    assertEquals(ACTIONS.length, actions.length);
    for (int row = 0; row < actions.length; row++) {
      assertArrayEquals(Csv.toFloats(ACTIONS[row]), actions[row], 1e-5f);
    }
  }

  private static List<PolicyRunner> newAgentPerRow(Policy policy) {
    return IntStream.range(0, ACTIONS.length).mapToObj(policy::newRunner).toList();
  }

  @EachEngine
  void doublesGiveTheTrainersActionsInEveryKindOfCall(Engine engine) {
    try (Policy policy = loadFormatTwoExport(engine)) {
      PolicyRunner runner = policy.newRunner();
      assertTrainersActions(
          Arrays.stream(OBSERVATIONS).map(runner::getAction).toArray(float[][]::new));
      assertTrainersActions(policy.getActions(OBSERVATIONS));
      assertTrainersActions(policy.getActions(newAgentPerRow(policy), OBSERVATIONS));
      assertTrue(policy.selfTest() > 0);
    }
  }

  @EachEngine
  void samplingKeepsTheDigitsOfDoubles(Engine engine) {
    try (Policy policy = loadFormatTwoExport(engine)) {
      float[][] together = policy.sampleActions(newAgentPerRow(policy), OBSERVATIONS);
      for (int row = 0; row < ACTIONS.length; row++) {
        PolicyRunner alone = policy.newRunner(row);
        float mean = alone.getDistribution(OBSERVATIONS[row]).mean()[0];
        assertEquals(ACTIONS[row][0], Math.max(-1, Math.min(1, mean)), 1e-5);
        assertArrayEquals(alone.sampleAction(OBSERVATIONS[row]), together[row], 1e-5f);
      }
    }
  }

  @EachEngine
  void floatsInheritNoDigitsFromAnEarlierCall(Engine engine) {
    try (Policy policy = loadFormatTwoExport(engine)) {
      PolicyRunner runner = policy.newRunner();
      float[] narrow = Csv.toFloats(OBSERVATIONS[0]);
      float[] expected = runner.getAction(new double[] {narrow[0], narrow[1]});
      assertTrue(Math.abs(expected[0] - runner.getAction(OBSERVATIONS[0])[0]) > 1e-3);
      assertArrayEquals(expected, runner.getAction(narrow));
      policy.getActions(OBSERVATIONS);
      assertArrayEquals(expected, policy.getActions(new float[][] {narrow})[0], 1e-6f);
    }
  }

  @EachEngine
  void aHugeValueIsClippedLikeAnyLargeOne(Engine engine) {
    try (Policy policy = loadFormatTwoExport(engine)) {
      PolicyRunner runner = policy.newRunner();
      double seconds = OBSERVATIONS[0][0];
      assertArrayEquals(
          runner.getAction(new double[] {seconds, 1e9}),
          runner.getAction(new double[] {seconds, Float.MAX_VALUE}));
    }
  }

  @EachEngine
  void formatTwoWithoutTheObsLowInputIsRefused(Engine engine, @TempDir Path folder)
      throws IOException {
    EditedExport export =
        new EditedExport(Fixture.GAUSSIAN, engine).setMetadata("format", "2").withValidChecksum();
    assertRefused(PolicyException.class, () -> export.load(folder), "obs_low");
  }
}
