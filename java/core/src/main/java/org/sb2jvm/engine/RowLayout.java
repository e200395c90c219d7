package org.sb2jvm.engine;

/**
 * Describes where the rows of a product lie in a buffer. A row is made of contiguous runs of equal
 * length, and rows may overlap, so a convolution reads its patches in place.
 */
final class RowLayout {
  /** If a run is shorter than this, copying single numbers is faster. */
  private static final int SHORT_RUN = 8;

  /** Each row starts at one of these positions in the buffer. They rise from 0. */
  final int[] starts;

  /** Each run starts at one of these distances from the start of its row. The first is 0. */
  final int[] runs;

  final int runLength;

  /** Each number of a row lies at one of these distances from the start of that row. */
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

  int count() {
    return starts.length;
  }

  /** Copies a row's numbers, in order, to the start of an array. */
  void copy(float[] x, int row, float[] values) {
    int start = starts[row];
    if (runLength < SHORT_RUN) {
      for (int k = 0; k < offsets.length; k++) {
        values[k] = x[start + offsets[k]];
      }
    } else {
      for (int run = 0; run < runs.length; run++) {
        System.arraycopy(x, start + runs[run], values, run * runLength, runLength);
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
