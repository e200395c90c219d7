package org.sb2jvm;

import java.util.Arrays;

/** The trainer's own actions, as an export stores them, and their replay. */
final class SelfTest {
  private static final double TOLERANCE = 1e-4;

  private final float[][] observations;
  private final float[][] actions;

  // These three are null where they do not apply.
  private final float[][] episodeStarts;
  private final float[][] masks;
  private final float[][] rewards;

  SelfTest(Keys keys, Metadata metadata) {
    int rows = keys.count("rows");
    observations = keys.table("obs", rows, metadata.observationSpace.size());
    actions = keys.table("action", rows, metadata.actionSpace.size());
    episodeStarts = keys.has("episode_start") ? keys.table("episode_start", rows, 1) : null;
    masks = keys.has("mask") ? keys.table("mask", rows, metadata.maskRule.size) : null;
    rewards = keys.has("prev_reward") ? keys.table("prev_reward", rows, 1) : null;
  }

  /** Replays the rows on a new runner, and returns how many there were. */
  int run(Policy policy) {
    PolicyRunner runner = policy.newRunner();
    for (int row = 0; row < observations.length; row++) {
      float[] action = step(runner, row);
      if (!matches(policy.actionSpace(), action, actions[row])) {
        throw new PolicyException(
            String.format(
                "The self-test failed at row %s: the %s engine gave %s, and the trainer %s."
                    + " Do not use this policy on this engine and machine",
                row, policy.engine(), Arrays.toString(action), Arrays.toString(actions[row])));
      }
    }
    return observations.length;
  }

  private float[] step(PolicyRunner runner, int row) {
    if (episodeStarts != null && episodeStarts[row][0] != 0) {
      runner.reset();
    }
    if (rewards != null) {
      runner.reward(rewards[row][0]);
    }
    if (masks == null) {
      return runner.getAction(observations[row]);
    }
    boolean[] allowed = new boolean[masks[row].length];
    for (int i = 0; i < allowed.length; i++) {
      allowed[i] = masks[row][i] != 0;
    }
    return runner.getAction(observations[row], allowed);
  }

  private static boolean matches(Space space, float[] actual, float[] expected) {
    boolean matches = true;
    for (Field field : space.fields()) {
      double tolerance = field.kind() == Field.Kind.BOX ? TOLERANCE : 0;
      for (int i = field.offset(); i < field.offset() + field.size(); i++) {
        matches &= Math.abs(actual[i] - expected[i]) <= tolerance * (1 + Math.abs(expected[i]));
      }
    }
    return matches;
  }
}
