package org.sb2jvm.engine;

import java.util.Arrays;

/** The memory in which a plan runs: a buffer for each tensor, and room for the kernels. */
final class Frame {
  private static final int[] NO_INDICES = {};
  private static final float[][] NO_ROWS = {};

  /** Buffers by slot. Constants are shared between frames, and no step writes to them. */
  final float[][] buffers;

  private int[] indices = NO_INDICES;
  private float[][] rows = NO_ROWS;

  Frame(float[][] buffers) {
    this.buffers = buffers;
  }

  /** Returns scratch of at least that length, which the first run sizes once and for all. */
  int[] indices(int length) {
    if (indices.length < length) {
      indices = new int[length];
    }
    return indices;
  }

  /** Returns scratch of at least that many rows and columns, as {@link #indices} does. */
  float[][] rows(int count, int length) {
    if (rows.length < count) {
      rows = Arrays.copyOf(rows, count);
    }
    for (int i = 0; i < count; i++) {
      if (rows[i] == null || rows[i].length < length) {
        rows[i] = new float[length];
      }
    }
    return rows;
  }
}
