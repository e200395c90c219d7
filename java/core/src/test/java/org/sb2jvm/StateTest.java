package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.sb2jvm.Checks.assertRefused;

import java.util.Arrays;
import org.junit.jupiter.api.Test;

/** What a runner carries between steps: memory, the reward and the random stream. */
class StateTest {
  private static final Fixture REWARDED = Fixture.REWARDED;

  @EachEngine
  void runnersOfOnePolicyKeepTheirOwnState(Engine engine) {
    Policy policy = REWARDED.policy(engine);
    PolicyRunner ahead = policy.newRunner();
    PolicyRunner behind = policy.newRunner();
    REWARDED.replay(ahead, 0, 5);
    for (int row = 5; row < REWARDED.rows(); row++) {
      REWARDED.replay(ahead, row, row + 1);
      REWARDED.replay(behind, row - 5, row - 4);
    }
  }

  @EachEngine
  void aFailedCallChangesNothing(Engine engine) {
    PolicyRunner runner = REWARDED.policy(engine).newRunner();
    REWARDED.replay(runner, 0, 3);
    REWARDED.prepare(runner, 3);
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
    PolicyRunner runner = REWARDED.policy(Engine.JAVA).newRunner();
    REWARDED.assertAction(0, runner.getAction(REWARDED.observation(0)));
    assertRefused(
        IllegalStateException.class, () -> runner.getAction(REWARDED.observation(1)), "reward(r)");
    runner.reward(123);
    REWARDED.replay(runner, 1, 2);
    runner.reset();
    REWARDED.assertAction(0, runner.getAction(REWARDED.observation(0)));
  }

  @Test
  void anEpisodeStartsWithRewardZeroWhateverIsGiven() {
    PolicyRunner runner = REWARDED.policy(Engine.JAVA).newRunner();
    REWARDED.replay(runner, 0, 3);
    runner.reward(5);
    runner.reset();
    runner.reward(5);
    REWARDED.assertAction(0, runner.getAction(REWARDED.observation(0)));
  }

  @Test
  void otherPoliciesIgnoreTheReward() {
    PolicyRunner runner = Fixture.RECURRENT.policy(Engine.JAVA).newRunner();
    for (int row = 0; row < 5; row++) {
      runner.reward(row);
      Fixture.RECURRENT.replay(runner, row, row + 1);
    }
  }

  @EachEngine
  void aSnapshotBranchesTheEpisode(Engine engine) {
    PolicyRunner runner = REWARDED.policy(engine).newRunner();
    REWARDED.replay(runner, 0, 3);
    REWARDED.prepare(runner, 3);
    byte[] snapshot = runner.saveState();
    float[] sampled = runner.sampleAction(REWARDED.observation(3));

    try (Policy reloaded = REWARDED.load(engine)) {
      PolicyRunner branch = reloaded.newRunner();
      branch.restoreState(snapshot);
      assertArrayEquals(sampled, branch.sampleAction(REWARDED.observation(3)));
    }
    runner.restoreState(snapshot);
    REWARDED.assertAction(3, runner.getAction(REWARDED.observation(3)));
    REWARDED.replay(runner, 4, REWARDED.rows());
  }

  @Test
  void aSnapshotKeepsTheRewardDue() {
    Policy policy = REWARDED.policy(Engine.JAVA);
    PolicyRunner runner = policy.newRunner();
    REWARDED.replay(runner, 0, 1);
    PolicyRunner branch = policy.newRunner();
    branch.restoreState(runner.saveState());
    assertThrows(IllegalStateException.class, () -> branch.getAction(REWARDED.observation(1)));
    REWARDED.replay(branch, 1, 3);
  }

  @Test
  void anotherModelRefusesASnapshotOfTheSameSize() {
    byte[] snapshot = Fixture.GAUSSIAN.policy(Engine.JAVA).newRunner().saveState();
    PolicyRunner other = Fixture.SQUASHED.policy(Engine.JAVA).newRunner();
    assertRefused(
        IllegalArgumentException.class, () -> other.restoreState(snapshot), "another model");
  }

  @Test
  void aDamagedSnapshotIsRefused() {
    PolicyRunner runner = REWARDED.policy(Engine.JAVA).newRunner();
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
