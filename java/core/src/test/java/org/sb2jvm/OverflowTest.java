package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.sb2jvm.MessageAssertions.assertRefused;

import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/**
 * Tests that each engine gives the trainer's action or throws when an observation holds {@code
 * Float.MAX_VALUE} for "no reading". tests/recorders/sb3/no_reading.py recorded the trainer.
 */
class OverflowTest {
  private static final int ROWS = 40;

  /**
   * Runs the call on each recorded observation with huge values, asserts that each action is the
   * trainer's, and returns how many calls did not throw.
   */
  private static int countCorrectActions(Fixture fixture, UnaryOperator<float[]> call) {
    int size = fixture.observation(0).length;
    int count = 0;
    String name = "/no-reading/" + fixture.name().toLowerCase(Locale.ROOT) + ".csv";
    for (double[] line : Csv.readResource(name)) {
      float[] row = Csv.toFloats(line);
      float[] action;
      try {
        action = call.apply(Arrays.copyOf(row, size));
      } catch (PolicyException refused) {
        continue;
      }
      assertArrayEquals(Arrays.copyOfRange(row, size, row.length), action, 1e-4f);
      count++;
    }
    return count;
  }

  private static int countCorrectActions(Fixture fixture, Engine engine) {
    Policy policy = fixture.sharedPolicy(engine);
    int alone = countCorrectActions(fixture, policy.newRunner()::getAction);
    float[][] batch = fixture.recordedArray("obs").clone();
    int batched =
        countCorrectActions(
            fixture,
            observation -> {
              batch[5] = observation;
              return policy.getActions(batch)[5];
            });
    assertEquals(alone, batched);
    return alone;
  }

  @EachEngine
  void aClippingNormalizerAlwaysActsOnHugeInputs(Engine engine) {
    assertEquals(ROWS, countCorrectActions(Fixture.CLIPPED, engine));
  }

  @EachEngine
  void aTanhNetworkActsWhereTheOrderOfASumCannotMatter(Engine engine) {
    int count = countCorrectActions(Fixture.TANH, engine);
    assertTrue(count > 0 && count < ROWS, count + " actions");
  }

  @EachEngine
  void aReluNetworkThrowsOnHugeInputs(Engine engine) {
    assertEquals(0, countCorrectActions(Fixture.RELU, engine));
  }

  @EachEngine
  void hugeInputsThatAreStackedThenClippedGiveActions(Engine engine) {
    Policy policy = Fixture.STACKED.sharedPolicy(engine);
    PolicyRunner huge = policy.newRunner();
    PolicyRunner large = policy.newRunner();
    for (int row = 0; row < 12; row++) {
      float[] observation = Fixture.STACKED.observation(row);
      float[] clippedAlike = observation.clone();
      if (row % 3 == 0) {
        observation[row % 2] = Float.MAX_VALUE;
        clippedAlike[row % 2] = 1e9f;
      }
      assertArrayEquals(large.getAction(clippedAlike), huge.getAction(observation));
    }
  }

  @Test
  void aHugeValueInTheStateIsCheckedAtLaterSteps() {
    Policy policy = Fixture.STACKED.sharedPolicy(Engine.JAVA);
    PolicyRunner runner = policy.newRunner();
    runner.getAction(new float[] {Float.MAX_VALUE, 0, 0});
    PolicyRunner restored = policy.newRunner();
    restored.restoreState(runner.saveState());
    assertFalse(runner.agentState.fillRewardInput(new float[0]));
    assertFalse(restored.agentState.fillRewardInput(new float[0]));
    runner.reset();
    assertTrue(runner.agentState.fillRewardInput(new float[0]));
  }

  /**
   * Tests that a batch of stateful agents refuses huge observations as single calls do. The test's
   * values give finite results, so only the check of the inputs can notice them.
   */
  @EachEngine
  void aBatchOfAgentsWithStateIsCheckedAsSingleCallsAre(Engine engine) {
    Policy policy = Fixture.REWARDED.sharedPolicy(engine);
    List<PolicyRunner> agents = Stream.generate(policy::newRunner).limit(6).toList();
    float[][] observations = Arrays.copyOf(Fixture.REWARDED.recordedArray("obs"), agents.size());
    observations[4] = Fixture.REWARDED.observation(4);
    observations[4][0] = 1e35f;
    observations[4][1] = -1e35f;
    Class<PolicyException> refusal = PolicyException.class;
    assertRefused(refusal, () -> agents.get(4).getAction(observations[4]), "can overflow");
    assertRefused(refusal, () -> policy.getActions(agents, observations), "Row 4", "can overflow");
  }

  @Test
  void aRefusalNamesTheEntryAndKeepsTheRandomStream() {
    PolicyRunner runner = Fixture.TANH.sharedPolicy(Engine.JAVA).newRunner();
    byte[] before = runner.saveState();
    float[] observation = {0, 0, 1e35f, -1e35f, 0};
    assertThrows(PolicyException.class, () -> runner.sampleAction(observation));
    assertArrayEquals(before, runner.saveState());
    assertRefused(PolicyException.class, () -> runner.getAction(observation), "[2] is 1.0E35");
  }
}
