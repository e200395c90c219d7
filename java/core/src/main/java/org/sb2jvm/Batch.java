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
 * Between calls it refers to nothing of the caller's.
 */
final class Batch {
  /** Numbers the calls, so that an agent can tell when one call lists it twice. */
  private static final AtomicLong CALLS = new AtomicLong();

  private final Metadata metadata;
  private final BatchSlice slice;
  private final boolean samples;

  private float[][] stagedActions = {};

  // Each of these four arrays has an entry for each agent.
  private PolicyRunner[] agents = {};
  private float[][] stagedStates = {};
  private boolean[] ordinaryStates = {};
  private long[] draws = {};

  /**
   * These count the agents that the running call has locked, and those whose noise it has drawn. A
   * failed call undoes both.
   */
  private int entered;

  private int drawn;

  Batch(Metadata metadata, CallBuffers buffers) {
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
  float[][] run(
      List<PolicyRunner> runners, Object[] observations, boolean[][] allowed, float[][] actions) {
    int rows = observations.length;
    if (allowed != null) {
      requireCount("masks", allowed.length, rows);
    }
    if (runners != null) {
      requireCount("agents", runners.size(), rows);
    }
    float[][] results = actions == null ? newActions(rows) : stagingArraysFor(actions, rows);
    try {
      if (runners != null) {
        enter(runners, rows);
      }
      int sliceSize = slice.sizeFor(rows);
      for (int first = 0; first < rows; first += sliceSize) {
        runSlice(observations, allowed, results, first, Math.min(sliceSize, rows - first));
      }
      commit();
    } finally {
      leave(rows);
    }
    if (actions == null) {
      return results;
    }
    for (int row = 0; row < rows; row++) {
      System.arraycopy(results[row], 0, actions[row], 0, results[row].length);
    }
    return actions;
  }

  private static void requireCount(String what, int count, int rows) {
    if (count != rows) {
      throw new IllegalArgumentException(
          "There are " + count + " " + what + ", expected " + rows + ": one for each observation");
    }
  }

  private float[][] newActions(int rows) {
    return grow(new float[0][], rows, metadata.actionSpace.size());
  }

  /**
   * Checks the caller's action arrays, and returns the staging arrays that take the results until
   * the call succeeds.
   */
  private float[][] stagingArraysFor(float[][] actions, int rows) {
    requireCount("action arrays", actions.length, rows);
    for (int row = 0; row < rows; row++) {
      try {
        metadata.requireActionArray(actions[row]);
      } catch (RuntimeException e) {
        throw inRow(row, e);
      }
    }
    stagedActions = grow(stagedActions, rows, metadata.actionSpace.size());
    return stagedActions;
  }

  /**
   * Returns a table with at least that many rows. It allocates row by row, because the JVM makes a
   * whole {@code float[m][n]} far more slowly.
   */
  private static float[][] grow(float[][] table, int rows, int width) {
    if (table.length >= rows) {
      return table;
    }
    float[][] grown = Arrays.copyOf(table, rows);
    for (int row = table.length; row < rows; row++) {
      grown[row] = new float[width];
    }
    return grown;
  }

  private void enter(List<PolicyRunner> runners, int rows) {
    if (agents.length < rows) {
      stagedStates = grow(stagedStates, metadata.stateful ? rows : 0, slice.stateSize);
      ordinaryStates = new boolean[rows];
      draws = new long[rows];
      agents = new PolicyRunner[rows];
    }
    // toArray takes linear time for a list of any kind, and allocates no iterator.
    runners.toArray(agents);
    long call = CALLS.incrementAndGet();
    for (; entered < rows; entered++) {
      try {
        Objects.requireNonNull(agents[entered], "The agent is null").enterBatch(metadata, call);
      } catch (RuntimeException e) {
        throw inRow(entered, e);
      }
    }
  }

  private void runSlice(
      Object[] observations, boolean[][] allowed, float[][] results, int first, int count) {
    slice.reserve(count);
    boolean hasObservations =
        allowed == null && slice.readAllObservations(observations, first, count);
    for (int i = 0; i < count; i++) {
      int row = first + i;
      try {
        if (!hasObservations) {
          boolean[] mask = allowed == null ? null : MaskRule.given(allowed[row]);
          slice.readObservation(i, observations[row], mask);
        }
        if (metadata.stateful) {
          slice.readState(i, agents[row].agentState);
        }
      } catch (RuntimeException e) {
        throw inRow(row, e);
      }
    }
    for (; samples && drawn < first + count; drawn++) {
      draws[drawn] = agents[drawn].agentState.draw(slice.noise(drawn - first));
    }
    slice.run(results, stagedStates, first, count);
    for (int i = 0; i < count; i++) {
      try {
        boolean ordinary = slice.check(i);
        if (metadata.stateful) {
          ordinaryStates[first + i] = ordinary;
        }
      } catch (PolicyException e) {
        throw inRow(first + i, e);
      }
    }
  }

  private void commit() {
    if (metadata.stateful) {
      for (int row = 0; row < entered; row++) {
        stagedStates[row] =
            agents[row].agentState.swapState(stagedStates[row], ordinaryStates[row]);
      }
    }
    drawn = 0;
  }

  /**
   * Undoes the random draws of a call that failed, unlocks the agents, and drops all references to
   * the caller's arrays.
   */
  private void leave(int rows) {
    for (int row = 0; row < drawn; row++) {
      agents[row].agentState.undoDraw(draws[row]);
    }
    for (int row = 0; row < entered; row++) {
      agents[row].agentState.leave();
    }
    drawn = 0;
    entered = 0;
    Arrays.fill(agents, 0, Math.min(rows, agents.length), null);
    slice.forget(rows);
  }

  /** Returns an exception of the same class that names the row. */
  private static RuntimeException inRow(int row, RuntimeException cause) {
    String message = "Row " + row + ": " + cause.getMessage();
    if (cause instanceof PolicyException) {
      return ((PolicyException) cause).reworded(message);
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
