package org.sb2jvm.env;

import java.util.List;
import java.util.Map;
import org.sb2jvm.Space;

/**
 * This is a simulator in which several agents act in each tick. Each agent sees it as an {@link
 * Environment}.
 *
 * <p>An agent is in play from its first observation, which may come after the reset, until it gets
 * a step that is {@linkplain Step#done done}. It cannot come back in that episode. The episode ends
 * when no agent is in play.
 */
public interface ParallelEnvironment extends AutoCloseable {
  /** Returns the names of all agents that can ever take part in an episode. */
  List<String> agents();

  /** Returns the agent's observation space, which never changes. */
  Space observationSpace(String agent);

  /** Returns the agent's action space, which never changes. */
  Space actionSpace(String agent);

  /**
   * Starts an episode, and returns the first observation of each agent that is active from its
   * start.
   */
  Map<String, double[]> reset(long seed);

  /**
   * Carries out the action of each active agent, and returns a step for each of them. A step for a
   * new agent makes it active; that step's reward is ignored, since no action earned it.
   */
  Map<String, Step> step(Map<String, float[]> actions);

  /**
   * Returns which choices an active agent's next action may make, or null to allow all, as {@link
   * Environment#actionMask} does.
   */
  default boolean[] actionMask(String agent) {
    return null;
  }

  @Override
  default void close() {}
}
