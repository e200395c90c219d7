package org.sb2jvm;

import java.util.Arrays;

/**
 * Replays the observations that an export stores, and compares the policy's actions with the stored
 * actions.
 */
final class SelfTest {
  private static final double ABSOLUTE_TOLERANCE = 1e-5;
  private static final double RELATIVE_TOLERANCE = 1e-4;

  private final float[][] observations;
  private final float[][] actions;

  // Each of the next four tables is null if the policy does not take that input.
  private final float[][] observationLows;
  private final float[][] episodeStarts;
  private final float[][] masks;
  private final float[][] rewards;

  /** This says who computed the expected actions: "trainer" or "exporter". */
  private final String source;

  SelfTest(MetadataReader allKeys, Metadata metadata) {
    source = allKeys.hasKey("test_source") ? allKeys.readText("test_source") : "trainer";
    MetadataReader keys = allKeys.withPrefix("test");
    int rows = keys.readNonNegativeInt("rows");
    int observationSize = metadata.observationSpace.size();
    observations = keys.readFloatTable("obs", rows, observationSize);
    actions = keys.readFloatTable("action", rows, metadata.actionSpace.size());
    observationLows =
        keys.hasKey("obs_low") ? keys.readFloatTable("obs_low", rows, observationSize) : null;
    episodeStarts =
        keys.hasKey("episode_start") ? keys.readFloatTable("episode_start", rows, 1) : null;
    masks =
        keys.hasKey("mask") ? keys.readFloatTable("mask", rows, metadata.maskValidator.size) : null;
    rewards = keys.hasKey("prev_reward") ? keys.readFloatTable("prev_reward", rows, 1) : null;
  }

  /**
   * Replays the stored observations on a new runner, throws if an action differs, and returns how
   * many steps there were.
   */
  int replayAndCompare(Policy policy) {
    PolicyRunner runner = policy.newRunner();
    double[] tolerances = actionTolerances(policy.actionSpace());
    for (int row = 0; row < observations.length; row++) {
      float[] action = actionForStoredRow(runner, row);
      if (!isWithinTolerances(action, actions[row], tolerances)) {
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

  private float[] actionForStoredRow(PolicyRunner runner, int row) {
    if (episodeStarts != null && episodeStarts[row][0] != 0) {
      runner.reset();
    }
    if (rewards != null) {
      runner.reward(rewards[row][0]);
    }
    if (masks == null) {
      return runner.getAction(storedObservation(row));
    }
    boolean[] allowed = new boolean[masks[row].length];
    for (int i = 0; i < allowed.length; i++) {
      allowed[i] = masks[row][i] != 0;
    }
    return runner.getAction(storedObservation(row), allowed);
  }

  private double[] storedObservation(int row) {
    double[] observation = new double[observations[row].length];
    for (int i = 0; i < observation.length; i++) {
      double low = observationLows == null ? 0 : observationLows[row][i];
      observation[i] = observations[row][i] + low;
    }
    return observation;
  }

  /**
   * Returns how far each entry of an action may be from the stored action. The tolerance of a
   * discrete entry is 0.
   */
  private double[] actionTolerances(Space space) {
    double[] tolerances = new double[space.size()];
    for (Field field : space.fields()) {
      if (field.kind() != Field.Kind.BOX) {
        continue;
      }
      for (int entry = 0; entry < field.size(); entry++) {
        int index = field.offset() + entry;
        // An action entry's rounding error follows its usual magnitude, even at a step where it is
        // near zero.
        double size = Math.min(1, ((double) field.high(entry) - field.low(entry)) / 2);
        for (float[] action : actions) {
          size = Math.max(size, Math.abs(action[index]));
        }
        tolerances[index] = ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * size;
      }
    }
    return tolerances;
  }

  private static boolean isWithinTolerances(float[] actual, float[] expected, double[] tolerances) {
    boolean matches = true;
    for (int i = 0; i < actual.length; i++) {
      matches &= Math.abs((double) actual[i] - expected[i]) <= tolerances[i];
    }
    return matches;
  }
}
