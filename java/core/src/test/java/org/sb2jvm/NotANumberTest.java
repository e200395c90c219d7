package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertAll;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.sb2jvm.Checks.assertRefused;

import java.io.IOException;
import java.nio.file.Path;
import java.util.stream.Stream;
import org.junit.jupiter.api.io.TempDir;

/**
 * A NaN that arises inside the network is never returned or remembered. Whether a huge observation
 * overflows depends on the order of a sum, so these networks take roots of negative numbers.
 */
class NotANumberTest {
  @TempDir Path folder;

  private Policy withRoots(Fixture fixture, Engine engine) throws IOException {
    return new EditedExport(fixture, engine).replaceTanh("Sqrt").sign().load(folder);
  }

  @EachEngine
  void aContinuousActionThrowsAndChangesNothing(Engine engine) throws IOException {
    try (Policy policy = withRoots(Fixture.RECURRENT, engine)) {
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
  void noChoiceIsMadeAmongNotANumbers(Engine engine) throws IOException {
    try (Policy policy = withRoots(Fixture.CATEGORICAL, engine)) {
      float[][] observations = Fixture.CATEGORICAL.column("obs");
      PolicyRunner runner = policy.newRunner();
      assertRefused(PolicyException.class, () -> runner.getAction(observations[0]), "NaN");
      assertRefused(PolicyException.class, () -> policy.getActions(observations), "Row 0", "NaN");
    }
  }

  /** The noise is added just before the head, so a NaN there stands for one from the network. */
  @EachEngine
  void everyKindOfHeadPassesItOn(Engine engine) {
    assertAll(
        Stream.of(Fixture.CATEGORICAL, Fixture.BERNOULLI, Fixture.GAUSSIAN, Fixture.SQUASHED)
            .map(fixture -> () -> assertNoiseIsReported(fixture, engine)));
  }

  private static void assertNoiseIsReported(Fixture fixture, Engine engine) {
    try (Policy policy = fixture.load(engine)) {
      CallBuffers buffers = policy.pool.acquire(CallMode.SAMPLE);
      try {
        buffers.noise[1] = Float.NaN;
        assertThrows(PolicyException.class, () -> buffers.run(true), fixture.name());
      } finally {
        policy.pool.release(buffers);
      }
    }
  }
}
