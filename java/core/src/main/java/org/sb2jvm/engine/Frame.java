package org.sb2jvm.engine;

/** The memory in which one row is computed: a buffer for each tensor, and room for the kernels. */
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
    int held = rows.length == 0 ? 0 : rows[0].length;
    if (rows.length < count || held < length) {
      rows = new float[Math.max(count, rows.length)][Math.max(length, held)];
    }
    return rows;
  }
}
