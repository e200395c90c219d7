package org.sb2jvm;

import java.util.Arrays;

/**
 * Checks the numbers that go into a graph and come out of it. A number is <i>ordinary</i> if it is
 * finite and not huge.
 */
final class Floats {
  /**
   * From this magnitude on, a number is huge: a network's sums of it may overflow. The limit leaves
   * room for a gain of three million, and lies far above any 64-bit timestamp.
   */
  private static final float HUGE = 1e32f;

  private Floats() {}

  /** Returns whether no value is huge, infinite or NaN. */
  static boolean areOrdinary(float[] values) {
    // If the sum of all magnitudes is below the limit, so is each of them. One test of the sum is
    // quicker than a test of each number.
    int whole = values.length & -8;
    float sum = 0;
    for (int i = 0; i < whole; i += 8) {
      sum += sumOfFour(values, i) + sumOfFour(values, i + 4);
    }
    int i = sum < HUGE ? whole : 0;
    while (i < values.length && Math.abs(values[i]) < HUGE) {
      i++;
    }
    return i == values.length;
  }

  private static float sumOfFour(float[] values, int first) {
    return Math.abs(values[first])
        + Math.abs(values[first + 1])
        + (Math.abs(values[first + 2]) + Math.abs(values[first + 3]));
  }

  /**
   * Returns true only if a table's first rows are all {@linkplain #areOrdinary(float[]) ordinary}.
   * It may return false for ordinary numbers whose sum is huge.
   *
   * @param sums scratch of a row's length
   */
  static boolean areAllOrdinary(float[][] table, int rows, float[] sums) {
    Arrays.fill(sums, 0);
    int last = rows - 1;
    for (int row = 0; row < rows; row += 4) {
      // The loop takes four rows at a time, and repeats the last row if fewer remain.
      float[] first = table[row];
      float[] second = table[Math.min(row + 1, last)];
      float[] third = table[Math.min(row + 2, last)];
      float[] fourth = table[Math.min(row + 3, last)];
      // The JIT vectorizes sums across rows, but not a sum along one row.
      for (int i = 0; i < sums.length; i++) {
        sums[i] +=
            Math.abs(first[i]) + Math.abs(second[i]) + (Math.abs(third[i]) + Math.abs(fourth[i]));
      }
    }
    return areOrdinary(sums);
  }

  static boolean isHuge(float value) {
    return Math.abs(value) >= HUGE;
  }

  /** Returns the infinity of a huge value's sign, and any other value as it is. */
  static float saturate(float value) {
    return isHuge(value) ? value * Float.POSITIVE_INFINITY : value;
  }

  /** Returns the index of the first NaN or infinity, or -1. */
  static int indexOfNonFinite(float[] values) {
    for (int i = 0; i < values.length; i++) {
      if (!Float.isFinite(values[i])) {
        return i;
      }
    }
    return -1;
  }
}
