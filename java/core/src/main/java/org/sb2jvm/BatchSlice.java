package org.sb2jvm;

import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Holds the rows of a batch that go to the engine in one run. A long batch takes several slices.
 *
 * <p>Engines only read their inputs, so the slice borrows a {@code float[]} observation and an
 * agent's state, and copies neither. The rows that it must fill itself are allocated on first use.
 */
final class BatchSlice {
  private static final int MAX_ROWS = 1024;

  /**
   * States pass through several arrays, and a smaller slice keeps them in the processor's cache.
   */
  private static final int MAX_ROWS_WITH_STATE = 512;

  private static final int MAX_NUMBERS = 1 << 20;

  /** A slice with fewer rows than this is quicker to check row by row than as a whole. */
  private static final int FEWEST_CHECKED_TOGETHER = 4;

  /** A slice takes at most this many rows. */
  private final int capacity;

  final int stateSize;

  private final Metadata metadata;
  private final CallBuffers buffers;
  private final boolean hasMask;
  private final float[] zeroLow;
  private final boolean[] ordinaryInputs;
  private final float[][][] inputs;
  private final float[][][] outputs;

  // During a call, these tables point to rows that the caller, the agents or the batch own.
  private final float[][] observations;
  private final float[][] observationLows;
  private final float[][] states;
  private final float[][] actions;
  private final float[][] nextStates;

  // These tables hold rows that the slice owns. The first two are for double[] observations.
  private final float[][] roundedObservations;
  private final float[][] roundingErrors;
  private final float[][] masks;
  private final float[][] rewards;
  private final float[][] noises;
  private int reserved;

  /**
   * This is true if all outputs of the last run passed a check together, so that no row needs its
   * own.
   */
  private boolean ordinaryOutputs;

  BatchSlice(Metadata metadata, CallBuffers buffers) {
    this.metadata = metadata;
    this.buffers = buffers;
    stateSize = buffers.state.length;
    hasMask = !metadata.maskRule.usage.equals("none");
    zeroLow = new float[buffers.observationLow.length];
    int width = buffers.observation.length + stateSize;
    int maxRows = stateSize > 0 ? MAX_ROWS_WITH_STATE : MAX_ROWS;
    capacity = Math.max(1, Math.min(maxRows, MAX_NUMBERS / width));
    ordinaryInputs = new boolean[capacity];
    roundedObservations = new float[capacity][];
    roundingErrors = new float[capacity][];

    Map<String, float[][]> tables = new HashMap<>();
    observations = newTable(Metadata.OBS, tables);
    observationLows = newTable(Metadata.OBS_LOW, tables);
    states = newTable(Metadata.STATE, tables);
    masks = newTable(Metadata.MASK, tables);
    rewards = newTable(Metadata.PREV_REWARD, tables);
    noises = newTable(Metadata.NOISE, tables);
    actions = newTable(Metadata.ACTION, tables);
    nextStates = newTable(Metadata.NEXT_STATE, tables);
    inputs = select(tables, buffers.inputNames);
    outputs = select(tables, buffers.outputNames);
  }

  private float[][] newTable(String tensor, Map<String, float[][]> tables) {
    float[][] table = new float[capacity][];
    tables.put(tensor, table);
    return table;
  }

  private static float[][][] select(Map<String, float[][]> tables, List<String> names) {
    float[][][] selected = new float[names.size()][][];
    for (int i = 0; i < selected.length; i++) {
      selected[i] = tables.get(names.get(i));
    }
    return selected;
  }

  /**
   * Returns how many of a batch's rows to take at a time. The slices are as equal as they can be,
   * because a native engine makes new tensors whenever the count of rows changes.
   */
  int sizeFor(int rows) {
    if (rows <= capacity) {
      return rows;
    }
    int slices = 1 + (rows - 1) / capacity;
    return 1 + (rows - 1) / slices;
  }

  /**
   * Allocates the masks, rewards and noise for that many rows, which must not pass the capacity.
   */
  void reserve(int rows) {
    for (; reserved < rows; reserved++) {
      masks[reserved] = newRowLike(buffers.mask);
      rewards[reserved] = newRowLike(buffers.reward);
      noises[reserved] = newRowLike(buffers.noise);
    }
  }

  private static float[] newRowLike(float[] row) {
    return row.length == 0 ? row : new float[row.length];
  }

  /**
   * Takes {@code count} observations at once, if they are valid and ordinary floats and the policy
   * has no mask. After false, the caller must use {@link #readObservation} on each row.
   */
  boolean readAllObservations(Object[] all, int first, int count) {
    if (count < FEWEST_CHECKED_TOGETHER || !(all instanceof float[][]) || hasMask) {
      return false;
    }
    System.arraycopy(all, first, observations, 0, count);
    if (!metadata.observationRule.acceptsAll(observations, count, buffers.observation)) {
      return false;
    }
    Arrays.fill(ordinaryInputs, 0, count, true);
    if (zeroLow.length > 0) {
      Arrays.fill(observationLows, 0, count, zeroLow);
    }
    return true;
  }

  /** Checks and takes a row's observation, and its mask, which may be null. */
  void readObservation(int row, Object observation, boolean[] allowed) {
    float[] values;
    float[] low;
    if (observation instanceof float[]) {
      values = (float[]) observation;
      low = zeroLow;
      ordinaryInputs[row] = metadata.observationRule.check(values);
    } else {
      if (roundedObservations[row] == null) {
        roundingErrors[row] = newRowLike(buffers.observationLow);
        roundedObservations[row] = newRowLike(buffers.observation);
      }
      values = roundedObservations[row];
      low = roundingErrors[row];
      ordinaryInputs[row] = metadata.observationRule.read(observation, values, low);
    }
    observations[row] = values;
    if (low.length > 0) {
      observationLows[row] = low;
    }
    metadata.maskRule.read(allowed, values, masks[row]);
  }

  /**
   * Takes an agent's state and reward as the inputs of a row, whose observation must have been
   * read.
   */
  void readState(int row, AgentState agentState) {
    ordinaryInputs[row] &= agentState.readReward(rewards[row]);
    states[row] = agentState.state;
  }

  /** Returns the array to fill with a row's noise. */
  float[] noise(int row) {
    return noises[row];
  }

  /**
   * Runs the engine on {@code count} rows, and writes the results into the two tables from index
   * {@code first} on.
   */
  void run(float[][] allActions, float[][] allNextStates, int first, int count) {
    System.arraycopy(allActions, first, actions, 0, count);
    if (stateSize > 0) {
      System.arraycopy(allNextStates, first, nextStates, 0, count);
    }
    buffers.evaluator.runBatch(inputs, outputs, count);
    ordinaryOutputs = count >= FEWEST_CHECKED_TOGETHER;
    for (int i = 0; ordinaryOutputs && i < outputs.length; i++) {
      ordinaryOutputs = Floats.areAllOrdinary(outputs[i], count, buffers.outputs[i]);
    }
  }

  /**
   * Throws if a row's result cannot be trusted, and else returns whether it is {@linkplain
   * Floats#areOrdinary ordinary}. A row with a huge or non-finite number runs again as a single
   * call, so that both kinds of call refuse the same inputs.
   */
  boolean check(int row) {
    boolean ordinary = ordinaryInputs[row];
    for (int i = 0; !ordinaryOutputs && i < outputs.length; i++) {
      ordinary &= Floats.areOrdinary(outputs[i][row]);
    }
    if (ordinary) {
      return true;
    }
    for (int i = 0; i < inputs.length; i++) {
      System.arraycopy(inputs[i][row], 0, buffers.inputs[i], 0, buffers.inputs[i].length);
    }
    ordinary = buffers.run(ordinaryInputs[row]);
    for (int i = 0; i < outputs.length; i++) {
      System.arraycopy(buffers.outputs[i], 0, outputs[i][row], 0, buffers.outputs[i].length);
    }
    return ordinary;
  }

  /** Drops the references to other objects' rows, after a batch of that many rows. */
  void forget(int rows) {
    int count = Math.min(rows, capacity);
    Arrays.fill(observations, 0, count, null);
    Arrays.fill(actions, 0, count, null);
    if (metadata.stateful) {
      Arrays.fill(states, 0, count, null);
      Arrays.fill(nextStates, 0, count, null);
    }
  }
}
