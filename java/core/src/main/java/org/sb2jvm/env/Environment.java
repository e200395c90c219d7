package org.sb2jvm.env;

import org.sb2jvm.Space;

/**
 * This is a single-agent simulator that its caller steps, like a Gymnasium environment.
 *
 * <p>Observations and actions are flat, as their spaces lay them out. The caller is done with a
 * returned array before its next call, so the array may be reused. Calls never overlap.
 */
public interface Environment extends AutoCloseable {
  /** Returns the observation space, which never changes. */
  Space observationSpace();

  /** Returns the action space, which never changes. */
  Space actionSpace();

  /**
   * Starts an episode whose randomness follows from the seed, and returns its first observation.
   */
  double[] reset(long seed);

  /**
   * Carries out the action, and returns the next observation and the reward. It is not called
   * between an episode's end and the next reset.
   */
  Step step(float[] action);

  /**
   * Returns which choices the next action may make, or null to allow all. The mask lists the
   * choices of each discrete entry of the action in turn.
   */
  default boolean[] actionMask() {
    return null;
  }

  @Override
  default void close() {}
}
