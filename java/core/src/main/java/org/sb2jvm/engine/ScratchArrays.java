package org.sb2jvm.engine;

import java.util.Arrays;

/**
 * Lends temporary arrays to the engine's inner loops. Their contents do not last from one step to
 * the next. Each array is at least as long as asked, and padded. The arrays grow during the first
 * calls, and later calls allocate nothing.
 */
final class ScratchArrays {
  // These are the sizes, in floats, of a cache line and of an array's header on HotSpot.
  private static final int FLOATS_PER_CACHE_LINE = 16;
  private static final int FLOATS_PER_ARRAY_HEADER = 4;

  private int[] indices = {};
  private int[] places = {};
  private float[] values = {};
  private float[] sums = {};
  private float[] zeros = {};
  private float[][] lines = {};
  private float[][] table = {{}};

  int[] indexArray(int length) {
    if (indices.length < Kernels.paddedLength(length)) {
      indices = new int[Kernels.paddedLength(length)];
    }
    return indices;
  }

  int[] positionArray(int length) {
    if (places.length < Kernels.paddedLength(length)) {
      places = new int[Kernels.paddedLength(length)];
    }
    return places;
  }

  float[] valueArray(int length) {
    if (values.length < Kernels.paddedLength(length)) {
      values = new float[Kernels.paddedLength(length)];
    }
    return values;
  }

  float[] sumArray(int length) {
    if (sums.length < Kernels.paddedLength(length)) {
      sums = new float[Kernels.paddedLength(length)];
    }
    return sums;
  }

  /** Returns a shared array of at least {@code length} zeros, which the caller must not change. */
  float[] zeroArray(int length) {
    if (zeros.length < Kernels.paddedLength(length)) {
      zeros = new float[Kernels.paddedLength(length)];
    }
    return zeros;
  }

  /**
   * Returns {@code count} separate scratch arrays, since HotSpot vectorises only loops that use the
   * same index for all arrays.
   */
  float[][] separateArrays(int count, int length) {
    if (lines.length < count) {
      lines = Arrays.copyOf(lines, count);
    }
    for (int i = 0; i < count; i++) {
      if (lines[i] == null || lines[i].length < Kernels.paddedLength(length)) {
        lines[i] = new float[Kernels.paddedLength(length)];
      }
    }
    return lines;
  }

  /**
   * Returns many short scratch arrays of one length, without padding.
   *
   * <p>HotSpot aligns a loop with the cache lines of one array. These arrays are allocated together
   * and each fills whole cache lines, so the loop is usually aligned with all of them.
   */
  float[][] cacheAlignedArrays(int count, int length) {
    if (table.length < count || table[0].length < length) {
      int withHeader = FLOATS_PER_ARRAY_HEADER + Math.max(length, table[0].length);
      int rounded = (withHeader + FLOATS_PER_CACHE_LINE - 1) & -FLOATS_PER_CACHE_LINE;
      table = new float[Math.max(count, table.length)][rounded - FLOATS_PER_ARRAY_HEADER];
    }
    return table;
  }
}
