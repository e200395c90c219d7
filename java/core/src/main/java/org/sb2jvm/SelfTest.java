package org.sb2jvm;

import java.util.Arrays;

/** Replays the generated observations that an export stores, and compares the stored actions. */
final class SelfTest {
  private static final double ABSOLUTE_TOLERANCE = 1e-5;
  private static final double RELATIVE_TOLERANCE = 1e-4;

  private final float[][] observations;
  private final float[][] actions;

  // Each of these four tables is null if the policy has no such input.
  private final float[][] observationLows;
  private final float[][] episodeStarts;
  private final float[][] masks;
  private final float[][] rewards;

  /** Who computed the stored actions: "trainer" or "exporter". */
  private final String source;

  SelfTest(Keys allKeys, Metadata metadata) {
    source = allKeys.has("test_source") ? allKeys.text("test_source") : "trainer";
    Keys keys = allKeys.section("test");
    int rows = keys.count("rows");
    int observationSize = metadata.observationSpace.size();
    observations = keys.table("obs", rows, observationSize);
    actions = keys.table("action", rows, metadata.actionSpace.size());
    observationLows = keys.has("obs_low") ? keys.table("obs_low", rows, observationSize) : null;
    episodeStarts = keys.has("episode_start") ? keys.table("episode_start", rows, 1) : null;
    masks = keys.has("mask") ? keys.table("mask", rows, metadata.maskRule.size) : null;
    rewards = keys.has("prev_reward") ? keys.table("prev_reward", rows, 1) : null;
  }

  /** Replays the rows on a new runner, and returns how many there were. */
  int run(Policy policy) {
    PolicyRunner runner = policy.newRunner();
    double[] tolerances = tolerances(policy.actionSpace());
    for (int row = 0; row < observations.length; row++) {
      float[] action = step(runner, row);
      if (!matches(action, actions[row], tolerances)) {
        throw new PolicyException(
            String.format(
                "The self-test failed at row %s: the %s engine gave %s, and the %s %s."
                    + " Do not use this policy on this engine and machine",
                row,
                policy.engine(),
                Arrays.toString(action),
                source,
                Arrays.toString(actions[row])));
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
      return runner.getAction(observation(row));
    }
    boolean[] allowed = new boolean[masks[row].length];
    for (int i = 0; i < allowed.length; i++) {
      allowed[i] = masks[row][i] != 0;
    }
    return runner.getAction(observation(row), allowed);
  }

  private double[] observation(int row) {
    double[] observation = new double[observations[row].length];
    for (int i = 0; i < observation.length; i++) {
      double low = observationLows == null ? 0 : observationLows[row][i];
      observation[i] = observations[row][i] + low;
    }
    return observation;
  }

  /** Returns how far each entry of an action may be from the stored one; 0 if it is discrete. */
  private double[] tolerances(Space space) {
    double[] tolerances = new double[space.size()];
    for (Field field : space.fields()) {
      if (field.kind() != Field.Kind.BOX) {
        continue;
      }
      for (int entry = 0; entry < field.size(); entry++) {
        int index = field.offset() + entry;
        // Rounding errors follow the entry's usual size, also in a row where it is near zero.
        double size = Math.min(1, ((double) field.high(entry) - field.low(entry)) / 2);
        for (float[] action : actions) {
          size = Math.max(size, Math.abs(action[index]));
        }
        tolerances[index] = ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * size;
      }
    }
    return tolerances;
  }

  private static boolean matches(float[] actual, float[] expected, double[] tolerances) {
    boolean matches = true;
    for (int i = 0; i < actual.length; i++) {
      matches &= Math.abs((double) actual[i] - expected[i]) <= tolerances[i];
    }
    return matches;
  }
}
