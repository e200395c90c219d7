package org.sb2jvm;

import java.io.Serializable;
import java.nio.file.Path;

/**
 * Runs a policy for one agent: it takes the environment's observations, and returns the actions for
 * the environment.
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

  /**
   * Loads a policy as {@link Policy#load(Path)} does, and returns a runner for it. Closing the
   * runner closes the policy.
   */
  public static PolicyRunner load(Path path) {
    return new PolicyRunner(Policy.load(path), Policy.randomSeed(), true);
  }

  /**
   * Loads a policy on the given engine, and returns a runner for it. Closing the runner closes the
   * policy.
   */
  public static PolicyRunner load(Path path, Engine engine) {
    return new PolicyRunner(Policy.load(path, engine), Policy.randomSeed(), true);
  }

  /** Returns the policy that this agent follows. */
  public Policy policy() {
    return policy;
  }

  /**
   * Returns the deterministic action for the observation in a new array, and advances the agent's
   * state by one step.
   */
  public float[] getAction(float[] observation) {
    return computeDeterministicAction(observation, null, newActionArray());
  }

  /**
   * Returns the deterministic action as {@link #getAction(float[])} does, with only the choices
   * that the mask allows.
   */
  public float[] getAction(float[] observation, boolean[] allowed) {
    return computeDeterministicAction(
        observation, MaskValidator.requireNonNullMask(allowed), newActionArray());
  }

  /**
   * Returns the deterministic action as {@link #getAction(float[])} does, for an observation of
   * doubles.
   */
  public float[] getAction(double[] observation) {
    return computeDeterministicAction(observation, null, newActionArray());
  }

  /**
   * Returns the deterministic action as {@link #getAction(float[], boolean[])} does, for an
   * observation of doubles.
   */
  public float[] getAction(double[] observation, boolean[] allowed) {
    return computeDeterministicAction(
        observation, MaskValidator.requireNonNullMask(allowed), newActionArray());
  }

  /**
   * Writes the deterministic action for the observation into {@code action}, and advances the
   * agent's state by one step. On the Java engine it allocates nothing.
   */
  public void getActionInto(float[] observation, float[] action) {
    computeDeterministicAction(observation, null, action);
  }

  /**
   * Writes the deterministic action as {@link #getActionInto(float[], float[])} does, with only the
   * choices that the mask allows.
   */
  public void getActionInto(float[] observation, boolean[] allowed, float[] action) {
    computeDeterministicAction(observation, MaskValidator.requireNonNullMask(allowed), action);
  }

  /**
   * Writes the deterministic action as {@link #getActionInto(float[], float[])} does, for an
   * observation of doubles.
   */
  public void getActionInto(double[] observation, float[] action) {
    computeDeterministicAction(observation, null, action);
  }

  /**
   * Writes the deterministic action as {@link #getActionInto(float[], boolean[], float[])} does,
   * for an observation of doubles.
   */
  public void getActionInto(double[] observation, boolean[] allowed, float[] action) {
    computeDeterministicAction(observation, MaskValidator.requireNonNullMask(allowed), action);
  }

  /**
   * Returns an action that is sampled as in training, from the runner's random stream, and advances
   * the agent's state by one step.
   *
   * @throws UnsupportedOperationException unless the policy {@linkplain Policy#canSample can
   *     sample}
   */
  public float[] sampleAction(float[] observation) {
    return computeSampledAction(observation, null);
  }

  /**
   * Samples an action as {@link #sampleAction(float[])} does, with only the choices that the mask
   * allows.
   */
  public float[] sampleAction(float[] observation, boolean[] allowed) {
    return computeSampledAction(observation, MaskValidator.requireNonNullMask(allowed));
  }

  /** Samples an action as {@link #sampleAction(float[])} does, for an observation of doubles. */
  public float[] sampleAction(double[] observation) {
    return computeSampledAction(observation, null);
  }

  /**
   * Samples an action as {@link #sampleAction(float[], boolean[])} does, for an observation of
   * doubles.
   */
  public float[] sampleAction(double[] observation, boolean[] allowed) {
    return computeSampledAction(observation, MaskValidator.requireNonNullMask(allowed));
  }

  /**
   * Returns the distribution that {@link #sampleAction(float[])} would draw from, without advancing
   * the agent's state.
   *
   * @throws UnsupportedOperationException unless the policy {@linkplain Policy#canSample can
   *     sample}
   */
  public Distribution getDistribution(float[] observation) {
    return computeDistribution(observation, null);
  }

  /**
   * Returns the action distribution as {@link #getDistribution(float[])} does, with only the
   * choices that the mask allows.
   */
  public Distribution getDistribution(float[] observation, boolean[] allowed) {
    return computeDistribution(observation, MaskValidator.requireNonNullMask(allowed));
  }

  /**
   * Returns the action distribution as {@link #getDistribution(float[])} does, for an observation
   * of doubles.
   */
  public Distribution getDistribution(double[] observation) {
    return computeDistribution(observation, null);
  }

  /**
   * Returns the action distribution as {@link #getDistribution(float[], boolean[])} does, for an
   * observation of doubles.
   */
  public Distribution getDistribution(double[] observation, boolean[] allowed) {
    return computeDistribution(observation, MaskValidator.requireNonNullMask(allowed));
  }

  /**
   * Tells the agent the whole reward for its last action; a second call replaces the first. A
   * policy that {@linkplain Policy#readsReward reads the reward} needs this call before each step
   * but an episode's first, where the reward is always 0. Any other policy ignores it.
   */
  public void reward(double reward) {
    requireOpenAndLock();
    try {
      agentState.setReward(reward);
    } finally {
      agentState.unlock();
    }
  }

  /**
   * Starts a new episode by clearing the agent's state and last reward. The random stream is not
   * reset.
   */
  public void reset() {
    requireOpenAndLock();
    try {
      agentState.reset();
    } finally {
      agentState.unlock();
    }
  }

  /** Returns a snapshot of the episode's state, the last reward and the random stream. */
  public byte[] saveState() {
    requireOpenAndLock();
    try {
      return agentState.toSnapshot();
    } finally {
      agentState.unlock();
    }
  }

  /**
   * Restores the agent from a snapshot that any runner of the same export {@linkplain #saveState
   * saved}.
   *
   * @throws IllegalArgumentException if the snapshot is damaged, or comes from another export
   */
  public void restoreState(byte[] state) {
    requireOpenAndLock();
    try {
      agentState.restoreSnapshot(state);
    } finally {
      agentState.unlock();
    }
  }

  /**
   * Makes later calls throw {@link IllegalStateException}. A runner from {@link #load} also
   * {@linkplain Policy#close closes its policy}; any other runner holds nothing that needs closing.
   */
  @Override
  public void close() {
    closed = true;
    if (ownsPolicy) {
      policy.close();
    }
  }

  private float[] computeDeterministicAction(
      Object observation, boolean[] allowed, float[] action) {
    policy.metadata.requireActionArrayLength(action);
    CallBuffers buffers = beginCall(CallMode.ACT);
    try {
      boolean ordinary = buffers.runAndCheckForOverflow(fillInputs(buffers, observation, allowed));
      agentState.endStepByCopyingState(buffers.nextState, ordinary);
      System.arraycopy(buffers.action, 0, action, 0, action.length);
      return action;
    } finally {
      endCall(buffers);
    }
  }

  private float[] computeSampledAction(Object observation, boolean[] allowed) {
    policy.metadata.requireSampling();
    CallBuffers buffers = beginCall(CallMode.SAMPLE);
    try {
      boolean ordinaryInputs = fillInputs(buffers, observation, allowed);
      long draw = agentState.drawNoise(buffers.noise);
      try {
        agentState.endStepByCopyingState(
            buffers.nextState, buffers.runAndCheckForOverflow(ordinaryInputs));
      } catch (RuntimeException | Error e) {
        agentState.undoNoiseDraw(draw);
        throw e;
      }
      return buffers.action.clone();
    } finally {
      endCall(buffers);
    }
  }

  private Distribution computeDistribution(Object observation, boolean[] allowed) {
    policy.metadata.requireSampling();
    CallBuffers buffers = beginCall(CallMode.DISTRIBUTION);
    try {
      buffers.runAndCheckForOverflow(fillInputs(buffers, observation, allowed));
      return new Distribution(buffers.probabilities, buffers.mean, buffers.deviation);
    } finally {
      endCall(buffers);
    }
  }

  /**
   * Fills all the graph's inputs except the noise, and returns whether they are finite and below
   * the {@linkplain FloatChecks#MIN_HUGE_MAGNITUDE limit for overflow}.
   */
  private boolean fillInputs(CallBuffers buffers, Object observation, boolean[] allowed) {
    Metadata metadata = policy.metadata;
    boolean ordinary =
        metadata.observationValidator.copyAndValidate(
            observation, buffers.observation, buffers.observationLow);
    metadata.maskValidator.fillMaskInput(allowed, buffers.observation, buffers.mask);
    if (metadata.stateful) {
      ordinary &= agentState.fillRewardInput(buffers.reward);
      System.arraycopy(agentState.state, 0, buffers.state, 0, buffers.state.length);
    }
    return ordinary;
  }

  /**
   * Locks this agent for the batch call with the given number, and throws if that call already
   * lists it. The batch must later call {@link AgentState#unlock}.
   */
  void lockForBatch(Metadata metadata, long batch) {
    if (metadata != policy.metadata) {
      throw new IllegalArgumentException(
          "The agent belongs to another Policy. Step it with its own, from agent.policy()");
    }
    if (lastBatch == batch) {
      throw new IllegalArgumentException(
          "The agent is in the list twice. Give each observation an agent of its own");
    }
    requireOpenAndLock();
    lastBatch = batch;
  }

  private void requireOpenAndLock() {
    if (closed) {
      throw new IllegalStateException("The runner is closed");
    }
    policy.pool.requireOpen();
    agentState.lock();
  }

  private CallBuffers beginCall(CallMode mode) {
    requireOpenAndLock();
    try {
      return policy.pool.acquire(mode);
    } catch (RuntimeException | Error e) {
      agentState.unlock();
      throw e;
    }
  }

  private void endCall(CallBuffers buffers) {
    policy.pool.release(buffers);
    agentState.unlock();
  }

  private float[] newActionArray() {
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
