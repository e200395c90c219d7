package org.sb2jvm.env;

import org.sb2jvm.Space;

/**
 * A simulator that owns its loop, as discrete-event models and games do, and asks an {@link Agent}
 * whenever it needs a decision.
 *
 * <p>In training the agent is the trainer. In production it is a policy:
 *
 * <pre>{@code
 * simulation.run(seed, Agent.of(policy.newRunner()));
 * }</pre>
 */
public interface Simulation extends AutoCloseable {
  /** Returns the layout of an observation, which never changes. */
  Space observationSpace();

  /** Returns the layout of an action, which never changes. */
  Space actionSpace();

  /**
   * Runs one episode, with at least one decision. In training it runs on a thread of its own, and
   * the agent throws an {@link Error} to abandon the episode: let that pass.
   *
   * @return the outcome of the last decision, which must be {@linkplain Step#done done}
   */
  Step run(long seed, Agent agent);

  @Override
  default void close() {}
}
