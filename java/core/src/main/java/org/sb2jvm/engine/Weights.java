package org.sb2jvm.engine;

/** A layer's constants, checked and ready to be packed into a {@link Matrix}. */
final class Weights {
  /** Row-major, {@code depth} by {@code width}. */
  final float[] values;

  final float[] bias;
  final int depth;
  final int width;

  /** Whether enough inputs will be zero that skipping their rows pays. */
  final boolean sparseInput;

  Weights(float[] values, float[] bias, int depth, int width, boolean sparseInput) {
    this.values = values;
    this.bias = bias;
    this.depth = depth;
    this.width = width;
    this.sparseInput = sparseInput && allFinite(values, depth * width);
  }

  /** Skipping a row would hide the NaN that zero times an infinite weight gives. */
  private static boolean allFinite(float[] values, int count) {
    for (int i = 0; i < count; i++) {
      if (values[i] - values[i] != 0) {
        return false;
      }
    }
    return true;
  }
}
