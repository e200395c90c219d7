package org.sb2jvm;

import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * The rows of a batch that go to the engine at once.
 *
 * <p>Engines only read their inputs, so the slice borrows a {@code float[]} observation and an
 * agent's state, and copies neither. The rows that it must fill itself are allocated on first use.
 */
final class BatchSlice {
  private static final int MAX_ROWS = 1024;
  private static final int MAX_NUMBERS = 1 << 20;

  /** Fewer rows are quicker to check one by one. */
  private static final int FEWEST_CHECKED_TOGETHER = 4;

  /** The most rows that a slice takes. */
  final int capacity;

  final int stateSize;

  private final Metadata metadata;
  private final CallBuffers buffers;
  private final boolean hasMask;
  private final float[] zeroLow;
  private final boolean[] ordinaryInputs;
  private final float[][][] inputs;
  private final float[][][] outputs;

  // These tables hold borrowed rows during a call.
  private final float[][] observations;
  private final float[][] observationLows;
  private final float[][] states;
  private final float[][] actions;
  private final float[][] nextStates;

  // These tables hold the slice's own rows. The first two are for double[] observations.
  private final float[][] roundedObservations;
  private final float[][] roundingErrors;
  private final float[][] masks;
  private final float[][] rewards;
  private final float[][] noises;
  private int reserved;

  /** Whether the last run's outputs need no check row by row. */
  private boolean ordinaryOutputs;

  BatchSlice(Metadata metadata, CallBuffers buffers) {
    this.metadata = metadata;
    this.buffers = buffers;
    stateSize = buffers.state.length;
    hasMask = !metadata.maskRule.usage.equals("none");
    zeroLow = new float[buffers.observationLow.length];
    int width = buffers.observation.length + stateSize;
    capacity = Math.max(1, Math.min(MAX_ROWS, MAX_NUMBERS / width));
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

  /** Makes room for that many rows, up to the capacity. */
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

  /** Takes a row's state and reward, after its observation. */
  void readState(int row, AgentState agentState) {
    ordinaryInputs[row] &= agentState.readReward(rewards[row]);
    states[row] = agentState.state;
  }

  /** Returns the array to fill with a row's noise. */
  float[] noise(int row) {
    return noises[row];
  }

  /** Computes {@code count} rows, into those of the two tables from {@code first} on. */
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
   * Floats#areOrdinary ordinary}. A row with any other number is decided as a single call is.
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

  /** Drops what a batch of that many rows has borrowed. */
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
