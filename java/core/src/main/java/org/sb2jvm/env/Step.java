package org.sb2jvm.env;

import java.util.Objects;

/**
 * Holds the result of an action: the next observation, the reward, and whether the episode ended.
 * It keeps the observation's array, and makes no copy.
 */
public final class Step {
  private final double[] observation;
  private final double reward;
  private final boolean terminated;
  private final boolean truncated;

  /**
   * Creates the result of an action. Either flag ends the episode.
   *
   * @param terminated whether the task itself has ended, so that no more reward could follow
   * @param truncated whether the episode was cut short, as by a time limit
   */
  public Step(double[] observation, double reward, boolean terminated, boolean truncated) {
    this.observation = Objects.requireNonNull(observation, "The observation is null");
    this.reward = reward;
    this.terminated = terminated;
    this.truncated = truncated;
  }

  /** Returns the observation after the action. */
  public double[] observation() {
    return observation;
  }

  /** Returns the reward for the action. */
  public double reward() {
    return reward;
  }

  /** Returns whether the episode ended because the task itself is over. */
  public boolean terminated() {
    return terminated;
  }

  /** Returns whether the episode was cut short, as by a time limit. */
  public boolean truncated() {
    return truncated;
  }

  /** Returns whether the episode has ended, by termination or by truncation. */
  public boolean done() {
    return terminated || truncated;
  }
}
