package org.sb2jvm;

import java.util.Objects;
import org.sb2jvm.spi.Evaluator;

/** The actions for many observations, computed in slices so that scratch memory stays small. */
final class Batch {
  private static final int MAX_SLICE_ROWS = 256;
  private static final int MAX_SLICE_NUMBERS = 1 << 20;
  private static final float[] NO_MASK = {};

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

  float[][] run(Evaluator evaluator) {
    int width = metadata.observationSpace.size();
    int sliceRows = Math.max(1, Math.min(MAX_SLICE_ROWS, MAX_SLICE_NUMBERS / width));
    float[][] actions = new float[observations.length][];
    for (int first = 0; first < actions.length; first += sliceRows) {
      float[][] slice = runSlice(evaluator, first, Math.min(sliceRows, actions.length - first));
      System.arraycopy(slice, 0, actions, first, slice.length);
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

  private float[][] runSlice(Evaluator evaluator, int first, int rows) {
    // Each row is allocated by itself: the JVM makes a whole float[m][n] far more slowly.
    float[][] values = new float[rows][];
    float[][] masks = new float[rows][];
    float[][] actions = new float[rows][];
    for (int i = 0; i < rows; i++) {
      // Engines only read their inputs, so a row of floats needs no copy.
      Object given = observations[first + i];
      values[i] =
          given instanceof float[] ? (float[]) given : new float[metadata.observationSpace.size()];
      masks[i] = metadata.maskRule.size > 0 ? new float[metadata.maskRule.size] : NO_MASK;
      actions[i] = new float[metadata.actionSpace.size()];
      read(first + i, values[i], masks[i]);
    }
    evaluator.runBatch(
        metadata.maskRule.size > 0 ? new float[][][] {values, masks} : new float[][][] {values},
        new float[][][] {actions});
    return actions;
  }

  private void read(int row, float[] values, float[] mask) {
    boolean[] given =
        allowed == null ? null : Objects.requireNonNull(allowed[row], "A mask is null");
    try {
      metadata.observationRule.read(observations[row], values);
      metadata.maskRule.read(given, values, mask);
    } catch (IllegalArgumentException e) {
      throw new IllegalArgumentException("Row " + row + ": " + e.getMessage(), e);
    }
  }
}
