package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.sb2jvm.MessageAssertions.assertRefused;

import java.util.Arrays;
import org.junit.jupiter.api.Test;

/**
 * Tests what a runner carries between steps: the recurrent state, the last reward and the random
 * stream.
 */
class StateTest {
  private static final Fixture REWARDED = Fixture.REWARDED;

  @EachEngine
  void runnersOfOnePolicyKeepTheirOwnState(Engine engine) {
    Policy policy = REWARDED.sharedPolicy(engine);
    PolicyRunner ahead = policy.newRunner();
    PolicyRunner behind = policy.newRunner();
    REWARDED.replayAndAssertActions(ahead, 0, 5);
    for (int row = 5; row < REWARDED.rowCount(); row++) {
      REWARDED.replayAndAssertActions(ahead, row, row + 1);
      REWARDED.replayAndAssertActions(behind, row - 5, row - 4);
    }
  }

  @EachEngine
  void aFailedCallChangesNothing(Engine engine) {
    PolicyRunner runner = REWARDED.sharedPolicy(engine).newRunner();
    REWARDED.replayAndAssertActions(runner, 0, 3);
    REWARDED.resetAndRewardAsRecorded(runner, 3);
    byte[] before = runner.saveState();
    float[] bad = {0, 0, Float.NaN, 0, 0};
    float[] good = REWARDED.observation(3);
    assertThrows(IllegalArgumentException.class, () -> runner.getAction(bad));
    assertThrows(IllegalArgumentException.class, () -> runner.sampleAction(bad));
    assertThrows(IllegalArgumentException.class, () -> runner.getActionInto(good, new float[9]));
    assertThrows(IllegalArgumentException.class, () -> runner.reward(Double.NaN));
    assertThrows(IllegalArgumentException.class, () -> runner.restoreState(new byte[3]));
    assertArrayEquals(before, runner.saveState());
    REWARDED.assertAction(3, runner.getAction(good));
  }

  @Test
  void theRewardIsRequiredAfterEachStep() {
    PolicyRunner runner = REWARDED.sharedPolicy(Engine.JAVA).newRunner();
    REWARDED.assertAction(0, runner.getAction(REWARDED.observation(0)));
    assertRefused(
        IllegalStateException.class, () -> runner.getAction(REWARDED.observation(1)), "reward(r)");
    runner.reward(123);
    REWARDED.replayAndAssertActions(runner, 1, 2);
    runner.reset();
    REWARDED.assertAction(0, runner.getAction(REWARDED.observation(0)));
  }

  @Test
  void anEpisodeStartsWithRewardZeroWhateverIsGiven() {
    PolicyRunner runner = REWARDED.sharedPolicy(Engine.JAVA).newRunner();
    REWARDED.replayAndAssertActions(runner, 0, 3);
    runner.reward(5);
    runner.reset();
    runner.reward(5);
    REWARDED.assertAction(0, runner.getAction(REWARDED.observation(0)));
  }

  @Test
  void policiesWithoutARewardInputIgnoreTheReward() {
    PolicyRunner runner = Fixture.RECURRENT.sharedPolicy(Engine.JAVA).newRunner();
    for (int row = 0; row < 5; row++) {
      runner.reward(row);
      Fixture.RECURRENT.replayAndAssertActions(runner, row, row + 1);
    }
  }

  @EachEngine
  void aSnapshotBranchesTheEpisode(Engine engine) {
    PolicyRunner runner = REWARDED.sharedPolicy(engine).newRunner();
    REWARDED.replayAndAssertActions(runner, 0, 3);
    REWARDED.resetAndRewardAsRecorded(runner, 3);
    byte[] snapshot = runner.saveState();
    float[] sampled = runner.sampleAction(REWARDED.observation(3));

    try (Policy reloaded = REWARDED.loadNewPolicy(engine)) {
      PolicyRunner branch = reloaded.newRunner();
      branch.restoreState(snapshot);
      assertArrayEquals(sampled, branch.sampleAction(REWARDED.observation(3)));
    }
    runner.restoreState(snapshot);
    REWARDED.assertAction(3, runner.getAction(REWARDED.observation(3)));
    REWARDED.replayAndAssertActions(runner, 4, REWARDED.rowCount());
  }

  @Test
  void aSnapshotRemembersThatARewardIsAwaited() {
    Policy policy = REWARDED.sharedPolicy(Engine.JAVA);
    PolicyRunner runner = policy.newRunner();
    REWARDED.replayAndAssertActions(runner, 0, 1);
    PolicyRunner branch = policy.newRunner();
    branch.restoreState(runner.saveState());
    assertThrows(IllegalStateException.class, () -> branch.getAction(REWARDED.observation(1)));
    REWARDED.replayAndAssertActions(branch, 1, 3);
  }

  @Test
  void anotherModelRefusesASnapshotOfTheSameSize() {
    byte[] snapshot = Fixture.GAUSSIAN.sharedPolicy(Engine.JAVA).newRunner().saveState();
    PolicyRunner other = Fixture.SQUASHED.sharedPolicy(Engine.JAVA).newRunner();
    assertRefused(
        IllegalArgumentException.class, () -> other.restoreState(snapshot), "another model");
  }

  @Test
  void aDamagedSnapshotIsRefused() {
    PolicyRunner runner = REWARDED.sharedPolicy(Engine.JAVA).newRunner();
    byte[] snapshot = runner.saveState();
    for (int i = 0; i < snapshot.length; i++) {
      byte[] cut = Arrays.copyOf(snapshot, i);
      byte[] flipped = snapshot.clone();
      flipped[i] ^= 1;
      assertRefused(IllegalArgumentException.class, () -> runner.restoreState(cut), "damaged");
      assertRefused(IllegalArgumentException.class, () -> runner.restoreState(flipped), "damaged");
    }
  }
}
