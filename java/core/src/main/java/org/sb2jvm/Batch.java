package org.sb2jvm;

import java.util.Objects;

/** The actions for many observations, computed in slices so that scratch memory stays small. */
final class Batch {
  private static final int MAX_SLICE_ROWS = 256;
  private static final int MAX_SLICE_NUMBERS = 1 << 20;

  private final Metadata metadata;
  private final Object[] observations;
  private final boolean[][] allowed;

  /** Takes rows of {@code float[]} or {@code double[]}, and null for no masks. */
  Batch(Metadata metadata, Object[] observations, boolean[][] allowed) {
    if (metadata.stateful) {
      throw new UnsupportedOperationException(
          "This policy has state, so each agent needs a runner of its own: use newRunner()");
    }
    if (allowed != null && allowed.length != observations.length) {
      throw new IllegalArgumentException(
          "There are " + allowed.length + " masks, expected " + observations.length);
    }
    this.metadata = metadata;
    this.observations = observations;
    this.allowed = allowed;
  }

  float[][] run(Lane lane) {
    int width = lane.observation.length;
    int sliceRows = Math.max(1, Math.min(MAX_SLICE_ROWS, MAX_SLICE_NUMBERS / width));
    float[][] actions = new float[observations.length][];
    for (int first = 0; first < actions.length; first += sliceRows) {
      int rows = Math.min(sliceRows, actions.length - first);
      float[][][] inputs = new float[lane.mask.length > 0 ? 2 : 1][rows][];
      float[][] results = new float[rows][];
      for (int i = 0; i < rows; i++) {
        read(first + i, lane);
        inputs[0][i] = lane.observation.clone();
        if (inputs.length > 1) {
          inputs[1][i] = lane.mask.clone();
        }
        results[i] = new float[lane.action.length];
      }
      lane.evaluator.runBatch(inputs, new float[][][] {results});
      System.arraycopy(results, 0, actions, first, rows);
    }
    for (int row = 0; row < actions.length; row++) {
      try {
        Floats.requireFiniteOutput(Metadata.ACTION, actions[row]);
      } catch (PolicyException e) {
        throw new PolicyException("Row " + row + ": " + e.getMessage(), e);
      }
    }
    return actions;
  }

  private void read(int row, Lane lane) {
    boolean[] mask =
        allowed == null ? null : Objects.requireNonNull(allowed[row], "A mask is null");
    try {
      metadata.observationRule.read(observations[row], lane.observation);
      metadata.maskRule.read(mask, lane.observation, lane.mask);
    } catch (IllegalArgumentException e) {
      throw new IllegalArgumentException("Row " + row + ": " + e.getMessage(), e);
    }
  }
}
