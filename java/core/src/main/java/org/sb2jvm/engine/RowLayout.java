package org.sb2jvm.engine;

/**
 * Describes where the input rows of a matrix product lie in a buffer. A row is made of contiguous
 * runs of equal length, and rows may overlap, so a convolution reads its patches in place.
 */
final class RowLayout {
  /**
   * If a row's contiguous runs are shorter than this, copying single numbers is faster than copying
   * runs.
   */
  private static final int MIN_RUN_LENGTH_FOR_ARRAYCOPY = 8;

  /** These are the positions in the buffer at which the input rows start. They increase from 0. */
  final int[] starts;

  /**
   * These are the distances from the start of a row at which its contiguous runs start. The first
   * is 0.
   */
  final int[] runs;

  final int runLength;

  /** These are the distances from the start of an input row to each of its numbers. */
  final int[] offsets;

  RowLayout(int[] starts, int[] runs, int runLength) {
    this.starts = starts;
    this.runs = runs;
    this.runLength = runLength;
    this.offsets = new int[runs.length * runLength];
    for (int k = 0; k < offsets.length; k++) {
      offsets[k] = runs[k / runLength] + k % runLength;
    }
  }

  int rowCount() {
    return starts.length;
  }

  /**
   * Copies the numbers of one input row, in order, from the buffer to the start of {@code values}.
   */
  void copyRow(float[] x, int row, float[] values) {
    int start = starts[row];
    if (runLength < MIN_RUN_LENGTH_FOR_ARRAYCOPY) {
      for (int k = 0; k < offsets.length; k++) {
        values[k] = x[start + offsets[k]];
      }
    } else {
      for (int run = 0; run < runs.length; run++) {
        System.arraycopy(x, start + runs[run], values, run * runLength, runLength);
      }
    }
  }

  /**
   * Writes the indices of a row's non-zero numbers into {@code indices}, without branching, and
   * returns their count.
   */
  static int listNonZeroIndices(float[] row, int length, int[] indices) {
    int count = 0;
    for (int k = 0; k < length; k++) {
      indices[count] = k;
      count += oneIfNonZero(row[k]);
    }
    return count;
  }

  /** Returns 0 if the value is zero and 1 otherwise, without branching. */
  static int oneIfNonZero(float value) {
    return -(Float.floatToRawIntBits(value) & Integer.MAX_VALUE) >>> 31;
  }
}
