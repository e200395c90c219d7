package org.sb2jvm;

import java.io.Serializable;
import java.nio.file.Path;

/**
 * One agent: it takes the environment's observations, and returns the actions for the environment.
 *
 * <p>Arrays are flat, as {@link Policy#observationSpace} and {@link Policy#actionSpace} lay them
 * out. The runner keeps no array that it is given or returns. A mask lists the choices of each
 * discrete entry of the action in turn, and true allows a choice. Leaving the mask out allows all
 * choices, unless the trainer never acts without one.
 *
 * <p>A {@code double[]} observation is rounded to float as the trainer rounds it: where a
 * normalizer needs the lost digits, as it does for a timestamp, it gets them.
 *
 * <p>A wrong length, a NaN or infinity, a discrete value out of range or a mask with no choice
 * throws {@link IllegalArgumentException}, and a result that overflowed {@link PolicyException}. A
 * call that throws changes nothing.
 *
 * <p>Threads may share a runner unless its policy {@linkplain Policy#isStateful has state}: then
 * overlapping calls throw {@link IllegalStateException}.
 *
 * <p>Serializing writes the policy, once for each stream, and the {@linkplain #saveState state}.
 */
public final class PolicyRunner implements AutoCloseable, Serializable {
  private static final long serialVersionUID = 1L;

  final transient AgentState agentState;
  private final transient Policy policy;
  private final transient boolean ownsPolicy;
  private transient volatile boolean closed;
  private transient long lastBatch;

  PolicyRunner(Policy policy, long seed, boolean ownsPolicy) {
    this.policy = policy;
    this.ownsPolicy = ownsPolicy;
    agentState = new AgentState(policy.metadata, seed);
  }

  /** Does as {@link Policy#load(Path)}, and returns a runner that closes the policy with itself. */
  public static PolicyRunner load(Path path) {
    return new PolicyRunner(Policy.load(path), Policy.randomSeed(), true);
  }

  /** Does as {@link #load(Path)}, on the given engine. */
  public static PolicyRunner load(Path path, Engine engine) {
    return new PolicyRunner(Policy.load(path, engine), Policy.randomSeed(), true);
  }

  /** Returns the policy that this agent follows. */
  public Policy policy() {
    return policy;
  }

  /** Takes a step, and returns the deterministic action in a new array. */
  public float[] getAction(float[] observation) {
    return act(observation, null, newAction());
  }

  /** Does as {@link #getAction(float[])}, with only the allowed choices. */
  public float[] getAction(float[] observation, boolean[] allowed) {
    return act(observation, MaskRule.given(allowed), newAction());
  }

  /** Does as {@link #getAction(float[])}, for doubles. */
  public float[] getAction(double[] observation) {
    return act(observation, null, newAction());
  }

  /** Does as {@link #getAction(float[], boolean[])}, for doubles. */
  public float[] getAction(double[] observation, boolean[] allowed) {
    return act(observation, MaskRule.given(allowed), newAction());
  }

  /** Takes a step, and writes the action. On the Java engine it allocates nothing. */
  public void getActionInto(float[] observation, float[] action) {
    act(observation, null, action);
  }

  /** Does as {@link #getActionInto(float[], float[])}, with only the allowed choices. */
  public void getActionInto(float[] observation, boolean[] allowed, float[] action) {
    act(observation, MaskRule.given(allowed), action);
  }

  /** Does as {@link #getActionInto(float[], float[])}, for doubles. */
  public void getActionInto(double[] observation, float[] action) {
    act(observation, null, action);
  }

  /** Does as {@link #getActionInto(float[], boolean[], float[])}, for doubles. */
  public void getActionInto(double[] observation, boolean[] allowed, float[] action) {
    act(observation, MaskRule.given(allowed), action);
  }

  /**
   * Takes a step with an action that is drawn as in training, from the runner's seed.
   *
   * @throws UnsupportedOperationException unless the policy {@linkplain Policy#canSample can
   *     sample}
   */
  public float[] sampleAction(float[] observation) {
    return sample(observation, null);
  }

  /** Does as {@link #sampleAction(float[])}, with only the allowed choices. */
  public float[] sampleAction(float[] observation, boolean[] allowed) {
    return sample(observation, MaskRule.given(allowed));
  }

  /** Does as {@link #sampleAction(float[])}, for doubles. */
  public float[] sampleAction(double[] observation) {
    return sample(observation, null);
  }

  /** Does as {@link #sampleAction(float[], boolean[])}, for doubles. */
  public float[] sampleAction(double[] observation, boolean[] allowed) {
    return sample(observation, MaskRule.given(allowed));
  }

  /**
   * Returns the distribution that {@link #sampleAction(float[])} would draw from. It takes no step.
   *
   * @throws UnsupportedOperationException unless the policy {@linkplain Policy#canSample can
   *     sample}
   */
  public Distribution getDistribution(float[] observation) {
    return describe(observation, null);
  }

  /** Does as {@link #getDistribution(float[])}, with only the allowed choices. */
  public Distribution getDistribution(float[] observation, boolean[] allowed) {
    return describe(observation, MaskRule.given(allowed));
  }

  /** Does as {@link #getDistribution(float[])}, for doubles. */
  public Distribution getDistribution(double[] observation) {
    return describe(observation, null);
  }

  /** Does as {@link #getDistribution(float[], boolean[])}, for doubles. */
  public Distribution getDistribution(double[] observation, boolean[] allowed) {
    return describe(observation, MaskRule.given(allowed));
  }

  /**
   * Gives the whole reward for the last action; a second call replaces the first. A policy that
   * {@linkplain Policy#readsReward reads it} needs this before each step but an episode's first,
   * where the reward is always 0. Any other policy ignores it.
   */
  public void reward(double reward) {
    enter();
    try {
      agentState.reward(reward);
    } finally {
      agentState.leave();
    }
  }

  /** Starts a new episode. The random stream goes on. */
  public void reset() {
    enter();
    try {
      agentState.reset();
    } finally {
      agentState.leave();
    }
  }

  /** Returns a snapshot of the episode's state, the last reward and the random stream. */
  public byte[] saveState() {
    enter();
    try {
      return agentState.save();
    } finally {
      agentState.leave();
    }
  }

  /**
   * Goes on from a snapshot that any runner of the same export {@linkplain #saveState saved}.
   *
   * @throws IllegalArgumentException if it is damaged, or comes from another export
   */
  public void restoreState(byte[] state) {
    enter();
    try {
      agentState.restore(state);
    } finally {
      agentState.leave();
    }
  }

  /**
   * Makes later calls throw {@link IllegalStateException}. A runner from {@link #load} also
   * {@linkplain Policy#close closes its policy}; any other holds nothing that needs closing.
   */
  @Override
  public void close() {
    closed = true;
    if (ownsPolicy) {
      policy.close();
    }
  }

  private float[] act(Object observation, boolean[] allowed, float[] action) {
    policy.metadata.requireActionArray(action);
    CallBuffers buffers = begin(CallMode.ACT);
    try {
      boolean ordinary = buffers.run(read(buffers, observation, allowed));
      agentState.advance(buffers.nextState, ordinary);
      System.arraycopy(buffers.action, 0, action, 0, action.length);
      return action;
    } finally {
      end(buffers);
    }
  }

  private float[] sample(Object observation, boolean[] allowed) {
    policy.metadata.requireSampling();
    CallBuffers buffers = begin(CallMode.SAMPLE);
    try {
      boolean ordinaryInputs = read(buffers, observation, allowed);
      long draw = agentState.draw(buffers.noise);
      try {
        agentState.advance(buffers.nextState, buffers.run(ordinaryInputs));
      } catch (RuntimeException | Error e) {
        agentState.undoDraw(draw);
        throw e;
      }
      return buffers.action.clone();
    } finally {
      end(buffers);
    }
  }

  private Distribution describe(Object observation, boolean[] allowed) {
    policy.metadata.requireSampling();
    CallBuffers buffers = begin(CallMode.DESCRIBE);
    try {
      buffers.run(read(buffers, observation, allowed));
      return new Distribution(buffers.probabilities, buffers.mean, buffers.deviation);
    } finally {
      end(buffers);
    }
  }

  /**
   * Fills all the inputs except the noise, and returns whether they are {@linkplain
   * Floats#areOrdinary ordinary}.
   */
  private boolean read(CallBuffers buffers, Object observation, boolean[] allowed) {
    Metadata metadata = policy.metadata;
    boolean ordinary =
        metadata.observationRule.read(observation, buffers.observation, buffers.observationLow);
    metadata.maskRule.read(allowed, buffers.observation, buffers.mask);
    if (metadata.stateful) {
      ordinary &= agentState.readReward(buffers.reward);
      System.arraycopy(agentState.state, 0, buffers.state, 0, buffers.state.length);
    }
    return ordinary;
  }

  /**
   * Locks this agent for the batch with that number. The batch must later call {@link
   * AgentState#leave}.
   */
  void enterBatch(Metadata metadata, long batch) {
    if (metadata != policy.metadata) {
      throw new IllegalArgumentException(
          "The agent belongs to another Policy. Step it with its own, from agent.policy()");
    }
    if (lastBatch == batch) {
      throw new IllegalArgumentException(
          "The agent is in the list twice. Give each observation an agent of its own");
    }
    enter();
    lastBatch = batch;
  }

  private void enter() {
    if (closed) {
      throw new IllegalStateException("The runner is closed");
    }
    policy.pool.requireOpen();
    agentState.enter();
  }

  private CallBuffers begin(CallMode mode) {
    enter();
    try {
      return policy.pool.acquire(mode);
    } catch (RuntimeException | Error e) {
      agentState.leave();
      throw e;
    }
  }

  private void end(CallBuffers buffers) {
    policy.pool.release(buffers);
    agentState.leave();
  }

  private float[] newAction() {
    return new float[policy.actionSpace().size()];
  }

  private Object writeReplace() {
    return new Serialized(this);
  }

  private static final class Serialized implements Serializable {
    private static final long serialVersionUID = 1L;

    private final Policy policy;
    private final boolean ownsPolicy;
    private final byte[] state;

    Serialized(PolicyRunner runner) {
      policy = runner.policy;
      ownsPolicy = runner.ownsPolicy;
      state = runner.saveState();
    }

    private Object readResolve() {
      PolicyRunner runner = new PolicyRunner(policy, 0, ownsPolicy);
      runner.restoreState(state);
      return runner;
    }
  }
}
