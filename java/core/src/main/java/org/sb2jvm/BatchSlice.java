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
   * A stateful policy runs fewer rows at a time, because its states pass through several arrays,
   * which should stay in the processor's cache.
   */
  private static final int MAX_ROWS_WITH_STATE = 512;

  private static final int MAX_OBS_AND_STATE_FLOATS = 1 << 20;

  /**
   * A slice of a batch with fewer rows than this is quicker to validate row by row than as a whole.
   */
  private static final int MIN_ROWS_CHECKED_TOGETHER = 4;

  /** This is the most rows of a batch that go to the engine in one run. */
  private final int capacity;

  final int stateSize;

  private final Metadata metadata;
  private final CallBuffers buffers;
  private final boolean hasMask;
  private final float[] zeroLow;
  private final boolean[] ordinaryInputs;
  private final float[][][] inputs;
  private final float[][][] outputs;

  // During a call, the following tables borrow rows that the caller, the agents or the batch own.
  private final float[][] observations;
  private final float[][] observationLows;
  private final float[][] states;
  private final float[][] actions;
  private final float[][] nextStates;

  // The following tables hold rows that the slice owns. The first two hold double[] observations as
  // rounded floats and their rounding errors.
  private final float[][] roundedObservations;
  private final float[][] roundingErrors;
  private final float[][] masks;
  private final float[][] rewards;
  private final float[][] noises;
  private int allocatedRows;

  /**
   * This is true if one combined check found all outputs of the last run finite and below the
   * {@linkplain FloatChecks#MIN_HUGE_MAGNITUDE limit for overflow}, so that no row needs its own
   * check.
   */
  private boolean ordinaryOutputs;

  BatchSlice(Metadata metadata, CallBuffers buffers) {
    this.metadata = metadata;
    this.buffers = buffers;
    stateSize = buffers.state.length;
    hasMask = !metadata.maskValidator.usage.equals("none");
    zeroLow = new float[buffers.observationLow.length];
    int width = buffers.observation.length + stateSize;
    int maxRows = stateSize > 0 ? MAX_ROWS_WITH_STATE : MAX_ROWS;
    capacity = Math.max(1, Math.min(maxRows, MAX_OBS_AND_STATE_FLOATS / width));
    ordinaryInputs = new boolean[capacity];
    roundedObservations = new float[capacity][];
    roundingErrors = new float[capacity][];

    Map<String, float[][]> tables = new HashMap<>();
    observations = newRowTableForTensor(Metadata.OBS_INPUT, tables);
    observationLows = newRowTableForTensor(Metadata.OBS_LOW_DIGITS_INPUT, tables);
    states = newRowTableForTensor(Metadata.STATE_INPUT, tables);
    masks = newRowTableForTensor(Metadata.MASK_INPUT, tables);
    rewards = newRowTableForTensor(Metadata.PREV_REWARD_INPUT, tables);
    noises = newRowTableForTensor(Metadata.NOISE_INPUT, tables);
    actions = newRowTableForTensor(Metadata.ACTION_OUTPUT, tables);
    nextStates = newRowTableForTensor(Metadata.NEXT_STATE_OUTPUT, tables);
    inputs = rowTablesOfTensors(tables, buffers.inputNames);
    outputs = rowTablesOfTensors(tables, buffers.outputNames);
  }

  private float[][] newRowTableForTensor(String tensor, Map<String, float[][]> tables) {
    float[][] table = new float[capacity][];
    tables.put(tensor, table);
    return table;
  }

  private static float[][][] rowTablesOfTensors(Map<String, float[][]> tables, List<String> names) {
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
  int rowsPerSlice(int rows) {
    if (rows <= capacity) {
      return rows;
    }
    int slices = 1 + (rows - 1) / capacity;
    return 1 + (rows - 1) / slices;
  }

  /**
   * Allocates the mask, reward and noise arrays for {@code rows} rows, which must not exceed the
   * slice's capacity.
   */
  void allocateMaskRewardNoiseRows(int rows) {
    for (; allocatedRows < rows; allocatedRows++) {
      masks[allocatedRows] = newRowLike(buffers.mask);
      rewards[allocatedRows] = newRowLike(buffers.reward);
      noises[allocatedRows] = newRowLike(buffers.noise);
    }
  }

  private static float[] newRowLike(float[] row) {
    return row.length == 0 ? row : new float[row.length];
  }

  /**
   * Loads {@code count} observations into the slice at once, and returns true, if they are valid
   * floats that cannot overflow and the policy has no mask. If it returns false, the caller must
   * use {@link #loadObservationAndMask} on each row.
   */
  boolean tryLoadObservationsAtOnce(Object[] all, int first, int count) {
    if (count < MIN_ROWS_CHECKED_TOGETHER || !(all instanceof float[][]) || hasMask) {
      return false;
    }
    System.arraycopy(all, first, observations, 0, count);
    if (!metadata.observationValidator.passesQuickBatchCheck(
        observations, count, buffers.observation)) {
      return false;
    }
    Arrays.fill(ordinaryInputs, 0, count, true);
    if (zeroLow.length > 0) {
      Arrays.fill(observationLows, 0, count, zeroLow);
    }
    return true;
  }

  /**
   * Validates one row's observation and action mask, and loads them into the slice. The mask may be
   * null.
   */
  void loadObservationAndMask(int row, Object observation, boolean[] allowed) {
    float[] values;
    float[] low;
    if (observation instanceof float[]) {
      values = (float[]) observation;
      low = zeroLow;
      ordinaryInputs[row] = metadata.observationValidator.validateInPlace(values);
    } else {
      if (roundedObservations[row] == null) {
        roundingErrors[row] = newRowLike(buffers.observationLow);
        roundedObservations[row] = newRowLike(buffers.observation);
      }
      values = roundedObservations[row];
      low = roundingErrors[row];
      ordinaryInputs[row] = metadata.observationValidator.copyAndValidate(observation, values, low);
    }
    observations[row] = values;
    if (low.length > 0) {
      observationLows[row] = low;
    }
    metadata.maskValidator.fillMaskInput(allowed, values, masks[row]);
  }

  /**
   * Loads an agent's recurrent state and last reward as the inputs of a row. The row's observation
   * must have been read first.
   */
  void loadStateAndReward(int row, AgentState agentState) {
    ordinaryInputs[row] &= agentState.fillRewardInput(rewards[row]);
    states[row] = agentState.state;
  }

  /** Returns the array to fill with a row's sampling noise. */
  float[] noiseBufferOfRow(int row) {
    return noises[row];
  }

  /**
   * Runs the engine on {@code count} rows, and writes the actions and next states into the given
   * tables from index {@code first} on.
   */
  void runEngine(float[][] allActions, float[][] allNextStates, int first, int count) {
    System.arraycopy(allActions, first, actions, 0, count);
    if (stateSize > 0) {
      System.arraycopy(allNextStates, first, nextStates, 0, count);
    }
    buffers.evaluator.runBatch(inputs, outputs, count);
    ordinaryOutputs = count >= MIN_ROWS_CHECKED_TOGETHER;
    for (int i = 0; ordinaryOutputs && i < outputs.length; i++) {
      ordinaryOutputs =
          FloatChecks.areAllRowsFiniteAndNotHuge(outputs[i], count, buffers.outputs[i]);
    }
  }

  /**
   * Throws if a row's result cannot be trusted, and otherwise returns whether it is finite and
   * below the {@linkplain FloatChecks#MIN_HUGE_MAGNITUDE limit for overflow}. A row with a huge or
   * non-finite number runs again as a single call, so that batches and single calls refuse the same
   * inputs.
   */
  boolean checkRowResult(int row) {
    boolean ordinary = ordinaryInputs[row];
    for (int i = 0; !ordinaryOutputs && i < outputs.length; i++) {
      ordinary &= FloatChecks.areFiniteAndNotHuge(outputs[i][row]);
    }
    if (ordinary) {
      return true;
    }
    for (int i = 0; i < inputs.length; i++) {
      System.arraycopy(inputs[i][row], 0, buffers.inputs[i], 0, buffers.inputs[i].length);
    }
    ordinary = buffers.runAndCheckForOverflow(ordinaryInputs[row]);
    for (int i = 0; i < outputs.length; i++) {
      System.arraycopy(buffers.outputs[i], 0, outputs[i][row], 0, buffers.outputs[i].length);
    }
    return ordinary;
  }

  /**
   * Drops the references to the caller's and the agents' arrays after a batch of {@code rows} rows,
   * so that they can be garbage collected.
   */
  void clearReferencesToCallerArrays(int rows) {
    int count = Math.min(rows, capacity);
    Arrays.fill(observations, 0, count, null);
    Arrays.fill(actions, 0, count, null);
    if (metadata.stateful) {
      Arrays.fill(states, 0, count, null);
      Arrays.fill(nextStates, 0, count, null);
    }
  }
}
