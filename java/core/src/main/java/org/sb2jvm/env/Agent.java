package org.sb2jvm.env;

import org.sb2jvm.PolicyRunner;

/** Makes the decisions of one episode of a {@link Simulation}. Calls must not overlap. */
public interface Agent {
  /**
   * Returns the action for the observation.
   *
   * @param reward what was earned since the last decision; ignored at an episode's first
   * @param allowed the {@linkplain Environment#actionMask mask}, or null to allow all choices
   */
  float[] decide(double[] observation, double reward, boolean[] allowed);

  /**
   * Returns the action for the observation as {@link #decide(double[], double, boolean[])} does,
   * with all choices allowed.
   */
  default float[] decide(double[] observation, double reward) {
    return decide(observation, reward, null);
  }

  /**
   * Resets the runner, and returns an agent that takes its deterministic actions. Only a policy
   * that was trained with masks gets the mask.
   */
  static Agent of(PolicyRunner runner) {
    return new PolicyAgent(runner, false);
  }

  /**
   * Resets the runner, and returns an agent like that of {@link #of}, whose actions are sampled as
   * in training.
   */
  static Agent sampling(PolicyRunner runner) {
    return new PolicyAgent(runner, true);
  }
}
