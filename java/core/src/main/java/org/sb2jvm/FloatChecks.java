package org.sb2jvm;

import java.util.Arrays;

/**
 * Checks the numbers that go into a graph and come out of it for NaN, infinity, and magnitudes that
 * could overflow inside a network. The library calls a number <i>ordinary</i> if it has none of
 * these faults.
 */
final class FloatChecks {
  /**
   * From this magnitude on, a number counts as huge, because a network's sums of it may overflow.
   * The limit leaves room for a gain of three million, and lies far above any 64-bit timestamp.
   */
  private static final float MIN_HUGE_MAGNITUDE = 1e32f;

  private FloatChecks() {}

  /** Returns whether all values are finite, and small enough not to overflow inside a network. */
  static boolean areFiniteAndNotHuge(float[] values) {
    // The values are first summed, since one test of the sum of magnitudes is quicker than a test
    // of each number. If that sum is below the overflow limit, so is each number.
    int whole = values.length & -8;
    float sum = 0;
    for (int i = 0; i < whole; i += 8) {
      sum += sumOfFourMagnitudes(values, i) + sumOfFourMagnitudes(values, i + 4);
    }
    int i = sum < MIN_HUGE_MAGNITUDE ? whole : 0;
    while (i < values.length && Math.abs(values[i]) < MIN_HUGE_MAGNITUDE) {
      i++;
    }
    return i == values.length;
  }

  private static float sumOfFourMagnitudes(float[] values, int first) {
    return Math.abs(values[first])
        + Math.abs(values[first + 1])
        + (Math.abs(values[first + 2]) + Math.abs(values[first + 3]));
  }

  /**
   * Returns true only if the first {@code rows} rows of a table are all finite and below the
   * {@linkplain FloatChecks#MIN_HUGE_MAGNITUDE limit for overflow}. It may return false for such
   * numbers if their sum passes the limit.
   *
   * @param sums a scratch array of a row's length
   */
  static boolean areAllRowsFiniteAndNotHuge(float[][] table, int rows, float[] sums) {
    Arrays.fill(sums, 0);
    int last = rows - 1;
    for (int row = 0; row < rows; row += 4) {
      // The loop sums four rows of the table at a time, and repeats the last row if fewer remain.
      float[] first = table[row];
      float[] second = table[Math.min(row + 1, last)];
      float[] third = table[Math.min(row + 2, last)];
      float[] fourth = table[Math.min(row + 3, last)];
      // The magnitudes are summed per column, because the JIT vectorizes sums across rows, but not
      // a sum along one row.
      for (int i = 0; i < sums.length; i++) {
        sums[i] +=
            Math.abs(first[i]) + Math.abs(second[i]) + (Math.abs(third[i]) + Math.abs(fourth[i]));
      }
    }
    return areFiniteAndNotHuge(sums);
  }

  static boolean isHuge(float value) {
    return Math.abs(value) >= MIN_HUGE_MAGNITUDE;
  }

  /**
   * Returns an infinity of the same sign for a value that is large enough to overflow inside a
   * network, and returns any other value unchanged.
   */
  static float hugeToInfinity(float value) {
    return isHuge(value) ? value * Float.POSITIVE_INFINITY : value;
  }

  /** Returns the index of the first NaN or infinity, or -1 if all values are finite. */
  static int indexOfNonFinite(float[] values) {
    for (int i = 0; i < values.length; i++) {
      if (!Float.isFinite(values[i])) {
        return i;
      }
    }
    return -1;
  }
}
