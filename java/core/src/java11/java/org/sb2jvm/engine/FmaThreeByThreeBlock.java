package org.sb2jvm.engine;

import static java.lang.Math.fma;

/**
 * Holds the fastest multiply-add loop that HotSpot vectorises: it adds three arrays, each with
 * three factors, into three arrays of sums. On JDK 17, any larger block stays scalar.
 *
 * <p>Inlining can also keep the loop scalar, but HotSpot does not inline this method, whose
 * bytecode is over 325 bytes long. A loop that first runs on short arrays is compiled with narrow
 * vectors for good, so callers pass at least {@link FmaKernels#MIN_LENGTH_WORTH_VECTORIZING}
 * numbers.
 */
final class FmaThreeByThreeBlock {
  static final int ARRAYS_PER_BLOCK = 3;

  private FmaThreeByThreeBlock() {}

  /**
   * Adds weighted arrays into three arrays of sums: {@code sums[first + r] += factors[3 * i + r] *
   * terms[indices[i]]}, for each {@code i} below {@code count}. It pads {@code factors} with up to
   * six zeros, to fill the last block of three.
   */
  static void addWeightedArrays(
      float[][] terms,
      int[] indices,
      float[] factors,
      int count,
      float[][] sums,
      int first,
      float[] zeros,
      int length) {
    for (int i = count; i % ARRAYS_PER_BLOCK != 0; i++) {
      factors[ARRAYS_PER_BLOCK * i] = 0;
      factors[ARRAYS_PER_BLOCK * i + 1] = 0;
      factors[ARRAYS_PER_BLOCK * i + 2] = 0;
    }
    float[] sums0 = sums[first];
    float[] sums1 = sums[first + 1];
    float[] sums2 = sums[first + 2];
    for (int i = 0; i < count; i += ARRAYS_PER_BLOCK) {
      float[] termsA = terms[indices[i]];
      float[] termsB = i + 1 < count ? terms[indices[i + 1]] : zeros;
      float[] termsC = i + 2 < count ? terms[indices[i + 2]] : zeros;
      float a0 = factors[ARRAYS_PER_BLOCK * i];
      float a1 = factors[ARRAYS_PER_BLOCK * i + 1];
      float a2 = factors[ARRAYS_PER_BLOCK * i + 2];
      float b0 = factors[ARRAYS_PER_BLOCK * i + 3];
      float b1 = factors[ARRAYS_PER_BLOCK * i + 4];
      float b2 = factors[ARRAYS_PER_BLOCK * i + 5];
      float c0 = factors[ARRAYS_PER_BLOCK * i + 6];
      float c1 = factors[ARRAYS_PER_BLOCK * i + 7];
      float c2 = factors[ARRAYS_PER_BLOCK * i + 8];
      for (int j = 0; j < length; j++) {
        float a = termsA[j];
        float b = termsB[j];
        float c = termsC[j];
        float sum0 = sums0[j];
        float sum1 = sums1[j];
        float sum2 = sums2[j];
        sums0[j] = fma(c0, c, fma(b0, b, fma(a0, a, sum0)));
        sums1[j] = fma(c1, c, fma(b1, b, fma(a1, a, sum1)));
        sums2[j] = fma(c2, c, fma(b2, b, fma(a2, a, sum2)));
      }
    }
  }
}
