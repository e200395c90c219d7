package org.sb2jvm.engine;

/**
 * Where the rows of a product lie in a buffer. Each is made of runs of equal length, and rows may
 * overlap, so a convolution reads its patches in place.
 */
final class Rows {
  /** Below this length of a run, copying single numbers is faster. */
  static final int SHORT_RUN = 8;

  /** Where each row starts; the first starts at 0. */
  final int[] starts;

  /** Where each run starts, from the start of its row; the first starts at 0. */
  final int[] runs;

  final int runLength;

  /** Where each number of a row lies, from the start of that row. */
  final int[] offsets;

  Rows(int[] starts, int[] runs, int runLength) {
    this.starts = starts;
    this.runs = runs;
    this.runLength = runLength;
    this.offsets = new int[runs.length * runLength];
    for (int k = 0; k < offsets.length; k++) {
      offsets[k] = runs[k / runLength] + k % runLength;
    }
  }

  int count() {
    return starts.length;
  }

  /** Copies a row's numbers from index {@code from} up to {@code to}, to an array at an index. */
  void copy(float[] x, int row, int from, int to, float[] values, int first) {
    int start = starts[row];
    if (runs.length == 1) {
      System.arraycopy(x, start + from, values, first, to - from);
    } else if (runLength < SHORT_RUN) {
      for (int k = from; k < to; k++) {
        values[first + k - from] = x[start + offsets[k]];
      }
    } else {
      int runEnd = from == 0 ? runLength : from - from % runLength + runLength;
      for (int k = from; k < to; k = runEnd, runEnd += runLength) {
        int length = Math.min(runEnd, to) - k;
        System.arraycopy(x, start + offsets[k], values, first + k - from, length);
      }
    }
  }

  /** Lists the indices of the numbers that are not zero, without branching, and counts them. */
  static int listNonZero(float[] row, int length, int[] indices) {
    int count = 0;
    for (int k = 0; k < length; k++) {
      indices[count] = k;
      count += isNonZero(row[k]);
    }
    return count;
  }

  /** Returns 0 for a zero, and else 1. */
  static int isNonZero(float value) {
    return -(Float.floatToRawIntBits(value) & Integer.MAX_VALUE) >>> 31;
  }
}
