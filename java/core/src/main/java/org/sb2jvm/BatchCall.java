package org.sb2jvm;

import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Computes the actions for many observations in one call, which either succeeds whole or changes
 * nothing.
 *
 * <p>Results first go to staging arrays, and reach the agents and the caller's arrays only after
 * the last row has passed its checks. The object is reused, so a warm call allocates nothing.
 * Between calls it keeps no reference to the caller's objects.
 */
final class BatchCall {
  /**
   * This counter gives each batch call a number, so that an agent can tell when one call lists it
   * twice.
   */
  private static final AtomicLong CALL_COUNTER = new AtomicLong();

  private final Metadata metadata;
  private final BatchSlice slice;
  private final boolean samples;

  private float[][] stagedActions = {};

  // The runners, their next states, overflow flags and noise positions are indexed by agent.
  private PolicyRunner[] agents = {};
  private float[][] stagedStates = {};
  private boolean[] ordinaryStates = {};
  private long[] drawPositions = {};

  /**
   * These two fields count the agents that the running call has locked, and the agents whose noise
   * it has drawn, so that a failed call can undo both.
   */
  private int lockedAgents;

  private int agentsWithNoise;

  BatchCall(Metadata metadata, CallBuffers buffers) {
    this.metadata = metadata;
    slice = new BatchSlice(metadata, buffers);
    samples = buffers.noise.length > 0;
  }

  /**
   * Takes one step for each observation, and returns the actions.
   *
   * @param runners an agent for each observation; null for a policy without state, if it does not
   *     sample
   * @param observations rows of {@code float[]} or {@code double[]}
   * @param allowed a mask for each observation, or null
   * @param actions the arrays to fill, or null for new ones
   */
  float[][] computeActions(
      List<PolicyRunner> runners, Object[] observations, boolean[][] allowed, float[][] actions) {
    int rows = observations.length;
    if (allowed != null) {
      requireOnePerObservation("masks", allowed.length, rows);
    }
    if (runners != null) {
      requireOnePerObservation("agents", runners.size(), rows);
    }
    float[][] results = actions == null ? newActionArrays(rows) : stagingArraysFor(actions, rows);
    try {
      if (runners != null) {
        lockAgents(runners, rows);
      }
      int sliceSize = slice.rowsPerSlice(rows);
      for (int first = 0; first < rows; first += sliceSize) {
        runSlice(observations, allowed, results, first, Math.min(sliceSize, rows - first));
      }
      commitNextStates();
    } finally {
      rollBackAndUnlock(rows);
    }
    if (actions == null) {
      return results;
    }
    for (int row = 0; row < rows; row++) {
      System.arraycopy(results[row], 0, actions[row], 0, results[row].length);
    }
    return actions;
  }

  private static void requireOnePerObservation(String what, int count, int rows) {
    if (count != rows) {
      throw new IllegalArgumentException(
          "There are " + count + " " + what + ", expected " + rows + ": one for each observation");
    }
  }

  private float[][] newActionArrays(int rows) {
    return growToRows(new float[0][], rows, metadata.actionSpace.size());
  }

  /**
   * Checks the caller's action arrays, and returns the staging arrays that take the results until
   * the call succeeds.
   */
  private float[][] stagingArraysFor(float[][] actions, int rows) {
    requireOnePerObservation("action arrays", actions.length, rows);
    for (int row = 0; row < rows; row++) {
      try {
        metadata.requireActionArrayLength(actions[row]);
      } catch (RuntimeException e) {
        throw withRowNumber(row, e);
      }
    }
    stagedActions = growToRows(stagedActions, rows, metadata.actionSpace.size());
    return stagedActions;
  }

  /**
   * Returns a table with at least {@code rows} rows. It allocates row by row, because the JVM makes
   * a whole {@code float[m][n]} far more slowly.
   */
  private static float[][] growToRows(float[][] table, int rows, int width) {
    if (table.length >= rows) {
      return table;
    }
    float[][] grown = Arrays.copyOf(table, rows);
    for (int row = table.length; row < rows; row++) {
      grown[row] = new float[width];
    }
    return grown;
  }

  private void lockAgents(List<PolicyRunner> runners, int rows) {
    if (agents.length < rows) {
      stagedStates = growToRows(stagedStates, metadata.stateful ? rows : 0, slice.stateSize);
      ordinaryStates = new boolean[rows];
      drawPositions = new long[rows];
      agents = new PolicyRunner[rows];
    }
    // The runners are copied with toArray, which takes linear time for a list of any kind, and
    // allocates no iterator.
    runners.toArray(agents);
    long call = CALL_COUNTER.incrementAndGet();
    for (; lockedAgents < rows; lockedAgents++) {
      try {
        Objects.requireNonNull(agents[lockedAgents], "The agent is null")
            .lockForBatch(metadata, call);
      } catch (RuntimeException e) {
        throw withRowNumber(lockedAgents, e);
      }
    }
  }

  private void runSlice(
      Object[] observations, boolean[][] allowed, float[][] results, int first, int count) {
    slice.allocateMaskRewardNoiseRows(count);
    boolean hasObservations =
        allowed == null && slice.tryLoadObservationsAtOnce(observations, first, count);
    for (int i = 0; i < count; i++) {
      int row = first + i;
      try {
        if (!hasObservations) {
          boolean[] mask = allowed == null ? null : MaskValidator.requireNonNullMask(allowed[row]);
          slice.loadObservationAndMask(i, observations[row], mask);
        }
        if (metadata.stateful) {
          slice.loadStateAndReward(i, agents[row].agentState);
        }
      } catch (RuntimeException e) {
        throw withRowNumber(row, e);
      }
    }
    for (; samples && agentsWithNoise < first + count; agentsWithNoise++) {
      drawPositions[agentsWithNoise] =
          agents[agentsWithNoise].agentState.drawNoise(
              slice.noiseBufferOfRow(agentsWithNoise - first));
    }
    slice.runEngine(results, stagedStates, first, count);
    for (int i = 0; i < count; i++) {
      try {
        boolean ordinary = slice.checkRowResult(i);
        if (metadata.stateful) {
          ordinaryStates[first + i] = ordinary;
        }
      } catch (PolicyException e) {
        throw withRowNumber(first + i, e);
      }
    }
  }

  private void commitNextStates() {
    if (metadata.stateful) {
      for (int row = 0; row < lockedAgents; row++) {
        stagedStates[row] =
            agents[row].agentState.endStepBySwappingState(stagedStates[row], ordinaryStates[row]);
      }
    }
    agentsWithNoise = 0;
  }

  /**
   * Undoes the random draws of a call that failed, unlocks the agents, and drops all references to
   * the caller's arrays.
   */
  private void rollBackAndUnlock(int rows) {
    for (int row = 0; row < agentsWithNoise; row++) {
      agents[row].agentState.undoNoiseDraw(drawPositions[row]);
    }
    for (int row = 0; row < lockedAgents; row++) {
      agents[row].agentState.unlock();
    }
    agentsWithNoise = 0;
    lockedAgents = 0;
    Arrays.fill(agents, 0, Math.min(rows, agents.length), null);
    slice.clearReferencesToCallerArrays(rows);
  }

  /**
   * Returns an exception of the cause's class, whose message starts with the number of the batch
   * row that failed.
   */
  private static RuntimeException withRowNumber(int row, RuntimeException cause) {
    String message = "Row " + row + ": " + cause.getMessage();
    if (cause instanceof PolicyException) {
      return ((PolicyException) cause).withMessage(message);
    }
    if (cause instanceof IllegalArgumentException) {
      return new IllegalArgumentException(message, cause);
    }
    if (cause instanceof IllegalStateException) {
      return new IllegalStateException(message, cause);
    }
    return cause instanceof NullPointerException ? new NullPointerException(message) : cause;
  }
}
