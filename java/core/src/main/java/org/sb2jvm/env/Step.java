package org.sb2jvm.env;

import java.util.Objects;

/** What an action led to. It holds the observation's array, and makes no copy. */
public final class Step {
  private final double[] observation;
  private final double reward;
  private final boolean terminated;
  private final boolean truncated;

  /**
   * Makes a step. Either flag ends the episode.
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

  /** Returns whether the task itself has ended. */
  public boolean terminated() {
    return terminated;
  }

  /** Returns whether the episode was cut short. */
  public boolean truncated() {
    return truncated;
  }

  /** Returns whether the episode has ended in either way. */
  public boolean done() {
    return terminated || truncated;
  }
}
