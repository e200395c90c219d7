package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.sb2jvm.Checks.assertRefused;

import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/**
 * With {@code Float.MAX_VALUE} for "no reading", each engine gives the trainer's action or throws.
 * tests/recorders/sb3/no_reading.py recorded the trainer.
 */
class OverflowTest {
  private static final int ROWS = 40;

  /** Checks each action that the call gives, and returns how many it gave. */
  private static int countActions(Fixture fixture, UnaryOperator<float[]> call) {
    int size = fixture.observation(0).length;
    int count = 0;
    String name = "/no-reading/" + fixture.name().toLowerCase(Locale.ROOT) + ".csv";
    for (double[] line : Csv.resource(name)) {
      float[] row = Csv.narrow(line);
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

  private static int countActions(Fixture fixture, Engine engine) {
    Policy policy = fixture.policy(engine);
    int alone = countActions(fixture, policy.newRunner()::getAction);
    float[][] batch = fixture.column("obs").clone();
    int batched =
        countActions(
            fixture,
            observation -> {
              batch[5] = observation;
              return policy.getActions(batch)[5];
            });
    assertEquals(alone, batched);
    return alone;
  }

  @EachEngine
  void aNormalizerThatClipsAlwaysActs(Engine engine) {
    assertEquals(ROWS, countActions(Fixture.CLIPPED, engine));
  }

  @EachEngine
  void aTanhNetworkActsWhereTheOrderOfASumCannotMatter(Engine engine) {
    int count = countActions(Fixture.TANH, engine);
    assertTrue(count > 0 && count < ROWS, count + " actions");
  }

  @EachEngine
  void aReluNetworkThrows(Engine engine) {
    assertEquals(0, countActions(Fixture.RELU, engine));
  }

  @EachEngine
  void framesThatAreStackedBeforeTheyAreClippedAct(Engine engine) {
    Policy policy = Fixture.STACKED.policy(engine);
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
    Policy policy = Fixture.STACKED.policy(Engine.JAVA);
    PolicyRunner runner = policy.newRunner();
    runner.getAction(new float[] {Float.MAX_VALUE, 0, 0});
    PolicyRunner restored = policy.newRunner();
    restored.restoreState(runner.saveState());
    assertFalse(runner.agentState.readReward(new float[0]));
    assertFalse(restored.agentState.readReward(new float[0]));
    runner.reset();
    assertTrue(runner.agentState.readReward(new float[0]));
  }

  /** The huge values give finite results here, so only the check of the inputs can notice them. */
  @EachEngine
  void aBatchOfAgentsWithStateIsCheckedAsSingleCallsAre(Engine engine) {
    Policy policy = Fixture.REWARDED.policy(engine);
    List<PolicyRunner> agents = Stream.generate(policy::newRunner).limit(6).toList();
    float[][] observations = Arrays.copyOf(Fixture.REWARDED.column("obs"), agents.size());
    observations[4] = Fixture.REWARDED.observation(4);
    observations[4][0] = 1e35f;
    observations[4][1] = -1e35f;
    Class<PolicyException> refusal = PolicyException.class;
    assertRefused(refusal, () -> agents.get(4).getAction(observations[4]), "can overflow");
    assertRefused(refusal, () -> policy.getActions(agents, observations), "Row 4", "can overflow");
  }

  @Test
  void aRefusalNamesTheEntryAndKeepsTheRandomStream() {
    PolicyRunner runner = Fixture.TANH.policy(Engine.JAVA).newRunner();
    byte[] before = runner.saveState();
    float[] observation = {0, 0, 1e35f, -1e35f, 0};
    assertThrows(PolicyException.class, () -> runner.sampleAction(observation));
    assertArrayEquals(before, runner.saveState());
    assertRefused(PolicyException.class, () -> runner.getAction(observation), "[2] is 1.0E35");
  }
}
