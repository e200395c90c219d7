package org.sb2jvm.env;

import java.util.List;
import java.util.Map;
import org.sb2jvm.Space;

/**
 * A simulator in which several agents act in each tick. Each agent sees it as an {@link
 * Environment}.
 *
 * <p>An agent is in play from its first observation, which may come after the reset, until it gets
 * a step that is {@linkplain Step#done done}. It cannot come back in that episode. The episode ends
 * when no agent is in play.
 */
public interface ParallelEnvironment extends AutoCloseable {
  /** Returns the names of all agents that can ever be in play. */
  List<String> agents();

  /** Returns the layout of the agent's observation, which never changes. */
  Space observationSpace(String agent);

  /** Returns the layout of the agent's action, which never changes. */
  Space actionSpace(String agent);

  /** Starts an episode, and returns the observation of each agent that is in play. */
  Map<String, double[]> reset(long seed);

  /**
   * Carries out the action of each agent in play, and returns a step for each of them. A step for a
   * new agent brings it into play; its reward is ignored, since no action earned it.
   */
  Map<String, Step> step(Map<String, float[]> actions);

  /** Does as {@link Environment#actionMask}, for an agent in play. */
  default boolean[] actionMask(String agent) {
    return null;
  }

  @Override
  default void close() {}
}
