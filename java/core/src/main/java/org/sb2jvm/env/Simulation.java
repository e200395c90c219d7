package org.sb2jvm.env;

import org.sb2jvm.Space;

/**
 * This is a simulator that runs its own loop, as discrete-event models and games do, and asks an
 * {@link Agent} whenever it needs a decision.
 *
 * <p>In training the agent is the trainer. In production it is a policy:
 *
 * <pre>{@code
 * simulation.run(seed, Agent.of(policy.newRunner()));
 * }</pre>
 */
public interface Simulation extends AutoCloseable {
  /** Returns the observation space, which never changes. */
  Space observationSpace();

  /** Returns the action space, which never changes. */
  Space actionSpace();

  /**
   * Runs one episode, with at least one decision. In training it runs on a thread of its own, and
   * the agent throws an {@link Error} to abandon the episode: do not catch it.
   *
   * @return the outcome of the last decision, which must be {@linkplain Step#done done}
   */
  Step run(long seed, Agent agent);

  @Override
  default void close() {}
}
