package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertAll;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.sb2jvm.MessageAssertions.assertRefused;

import java.io.IOException;
import java.nio.file.Path;
import java.util.stream.Stream;
import org.junit.jupiter.api.io.TempDir;

/**
 * Tests that a NaN which arises inside the network is never returned or kept as state. The test
 * networks make NaN from square roots of negative numbers, since whether a huge observation
 * overflows depends on the order of a sum.
 */
class NotANumberTest {
  @TempDir Path folder;

  private Policy loadWithSqrtForTanh(Fixture fixture, Engine engine) throws IOException {
    return new EditedExport(fixture, engine).replaceTanh("Sqrt").withValidChecksum().load(folder);
  }

  @EachEngine
  void aNanContinuousActionThrowsAndChangesNothing(Engine engine) throws IOException {
    try (Policy policy = loadWithSqrtForTanh(Fixture.RECURRENT, engine)) {
      PolicyRunner runner = policy.newRunner();
      float[] observation = Fixture.RECURRENT.observation(0);
      float[] action = {7, 7};
      byte[] before = runner.saveState();
      assertRefused(PolicyException.class, () -> runner.getActionInto(observation, action), "NaN");
      assertRefused(PolicyException.class, () -> runner.sampleAction(observation), "NaN");
      assertRefused(PolicyException.class, () -> runner.getDistribution(observation), "NaN");
      assertArrayEquals(before, runner.saveState());
      assertArrayEquals(new float[] {7, 7}, action);
    }
  }

  @EachEngine
  void noDiscreteActionIsChosenFromNanLogits(Engine engine) throws IOException {
    try (Policy policy = loadWithSqrtForTanh(Fixture.CATEGORICAL, engine)) {
      float[][] observations = Fixture.CATEGORICAL.recordedArray("obs");
      PolicyRunner runner = policy.newRunner();
      assertRefused(PolicyException.class, () -> runner.getAction(observations[0]), "NaN");
      assertRefused(PolicyException.class, () -> policy.getActions(observations), "Row 0", "NaN");
    }
  }

  /**
   * Tests that every kind of action distribution reports a NaN. The sampling noise is added just
   * before the action is chosen, so a NaN in it stands for one from the network.
   */
  @EachEngine
  void everyActionDistributionPropagatesNan(Engine engine) {
    assertAll(
        Stream.of(Fixture.CATEGORICAL, Fixture.BERNOULLI, Fixture.GAUSSIAN, Fixture.SQUASHED)
            .map(fixture -> () -> assertNanNoiseThrows(fixture, engine)));
  }

  private static void assertNanNoiseThrows(Fixture fixture, Engine engine) {
    try (Policy policy = fixture.loadNewPolicy(engine)) {
      CallBuffers buffers = policy.pool.acquire(CallMode.SAMPLE);
      try {
        buffers.noise[1] = Float.NaN;
        assertThrows(
            PolicyException.class, () -> buffers.runAndCheckForOverflow(true), fixture.name());
      } finally {
        policy.pool.release(buffers);
      }
    }
  }
}
