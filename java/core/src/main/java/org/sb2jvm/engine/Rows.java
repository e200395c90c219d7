package org.sb2jvm.engine;

/**
 * Where the rows of a product lie in a buffer. Each is made of runs of equal length, and rows may
 * overlap, so a convolution reads its patches in place.
 */
final class Rows {
  /** Where each row starts; the first starts at 0. */
  final int[] starts;

  /** Where each run starts, from the start of its row; the first starts at 0. */
  final int[] runs;

  final int runLength;

  Rows(int[] starts, int[] runs, int runLength) {
    this.starts = starts;
    this.runs = runs;
    this.runLength = runLength;
  }

  int count() {
    return starts.length;
  }

  /** Returns where each number of a row lies, from the start of that row. */
  int[] offsets() {
    int[] offsets = new int[runs.length * runLength];
    for (int k = 0; k < offsets.length; k++) {
      offsets[k] = runs[k / runLength] + k % runLength;
    }
    return offsets;
  }

  /** Lists the indices of the numbers that are not zero, without branching, and counts them. */
  static int listNonZero(float[] row, int length, int[] indices) {
    int count = 0;
    for (int k = 0; k < length; k++) {
      indices[count] = k;
      count += -(Float.floatToRawIntBits(row[k]) & Integer.MAX_VALUE) >>> 31;
    }
    return count;
  }
}
