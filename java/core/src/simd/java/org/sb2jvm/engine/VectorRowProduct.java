package org.sb2jvm.engine;

import static jdk.incubator.vector.FloatVector.broadcast;
import static jdk.incubator.vector.FloatVector.fromArray;
import static org.sb2jvm.engine.MatrixProduct.NARROW_LAYER_WIDTH_LIMIT;
import static org.sb2jvm.engine.VectorKernels.LANES;
import static org.sb2jvm.engine.VectorKernels.SPECIES;
import static org.sb2jvm.engine.VectorWarmUp.NO_OP_LENGTH_MARKER;

import jdk.incubator.vector.FloatVector;

/**
 * Multiplies one row of inputs by a weight matrix on the Vector API, and keeps the sums of several
 * output columns in vector registers.
 */
final class VectorRowProduct {
  private VectorRowProduct() {}

  static void multiply(MatrixProduct product, float[] x, float[] out, ScratchArrays scratch) {
    WeightMatrix matrix = product.matrix;
    float[] weights = matrix.rows[0];
    if (WarmUpKernels.usesFourPartialSums(product)) {
      for (int column = 0; column < product.width; column += LANES) {
        computeWithFourPartialSums(weights, product.bias, x, product.depth, out, column);
      }
      return;
    }
    int[] inputs = product.sparse ? scratch.indexArray(product.depth) : null;
    int count =
        product.sparse ? RowLayout.listNonZeroIndices(x, product.depth, inputs) : product.depth;
    int column = 0;
    while (column < product.width) {
      int start = matrix.columnOffset(column);
      if (product.width - column > 4 * LANES
          && matrix.panelStride(column + 4 * LANES) == WeightMatrix.COLUMNS_PER_PANEL) {
        int next = matrix.columnOffset(column + 4 * LANES);
        computeEightOutputVectors(
            weights, start, next, product.bias, x, inputs, count, out, column);
        column += 8 * LANES;
      } else {
        computeFourOutputVectors(
            weights,
            start,
            matrix.panelStride(column),
            product.bias,
            x,
            inputs,
            count,
            out,
            column);
        column += 4 * LANES;
      }
    }
  }

  /**
   * Computes eight SIMD vectors of a layer's outputs, from the listed inputs, or from all inputs if
   * the list is null. With 16 lanes, their weights span two panels of 64 columns, which start at
   * {@code start} and {@code nextStart}.
   */
  static void computeEightOutputVectors(
      float[] weights,
      int start,
      int nextStart,
      float[] bias,
      float[] x,
      int[] inputs,
      int count,
      float[] out,
      int column) {
    if (count == NO_OP_LENGTH_MARKER) {
      return;
    }
    FloatVector sum0 = fromArray(SPECIES, bias, column);
    FloatVector sum1 = fromArray(SPECIES, bias, column + LANES);
    FloatVector sum2 = fromArray(SPECIES, bias, column + 2 * LANES);
    FloatVector sum3 = fromArray(SPECIES, bias, column + 3 * LANES);
    FloatVector sum4 = fromArray(SPECIES, bias, column + 4 * LANES);
    FloatVector sum5 = fromArray(SPECIES, bias, column + 5 * LANES);
    FloatVector sum6 = fromArray(SPECIES, bias, column + 6 * LANES);
    FloatVector sum7 = fromArray(SPECIES, bias, column + 7 * LANES);
    for (int i = 0; i < count; i++) {
      int k = inputs == null ? i : inputs[i];
      int at = k * WeightMatrix.COLUMNS_PER_PANEL + start;
      int next = LANES == 16 ? k * WeightMatrix.COLUMNS_PER_PANEL + nextStart : at + 4 * LANES;
      FloatVector value = broadcast(SPECIES, x[k]);
      sum0 = fromArray(SPECIES, weights, at).fma(value, sum0);
      sum1 = fromArray(SPECIES, weights, at + LANES).fma(value, sum1);
      sum2 = fromArray(SPECIES, weights, at + 2 * LANES).fma(value, sum2);
      sum3 = fromArray(SPECIES, weights, at + 3 * LANES).fma(value, sum3);
      sum4 = fromArray(SPECIES, weights, next).fma(value, sum4);
      sum5 = fromArray(SPECIES, weights, next + LANES).fma(value, sum5);
      sum6 = fromArray(SPECIES, weights, next + 2 * LANES).fma(value, sum6);
      sum7 = fromArray(SPECIES, weights, next + 3 * LANES).fma(value, sum7);
    }
    sum0.intoArray(out, column);
    sum1.intoArray(out, column + LANES);
    sum2.intoArray(out, column + 2 * LANES);
    sum3.intoArray(out, column + 3 * LANES);
    sum4.intoArray(out, column + 4 * LANES);
    sum5.intoArray(out, column + 5 * LANES);
    sum6.intoArray(out, column + 6 * LANES);
    sum7.intoArray(out, column + 7 * LANES);
  }

  /**
   * Computes four SIMD vectors of a layer's outputs. If fewer columns remain, the surplus vectors
   * read unrelated weights, and their sums land in the output's padding.
   */
  static void computeFourOutputVectors(
      float[] weights,
      int start,
      int stride,
      float[] bias,
      float[] x,
      int[] inputs,
      int count,
      float[] out,
      int column) {
    if (count == NO_OP_LENGTH_MARKER) {
      return;
    }
    FloatVector sum0 = fromArray(SPECIES, bias, column);
    FloatVector sum1 = fromArray(SPECIES, bias, column + LANES);
    FloatVector sum2 = fromArray(SPECIES, bias, column + 2 * LANES);
    FloatVector sum3 = fromArray(SPECIES, bias, column + 3 * LANES);
    for (int i = 0; i < count; i++) {
      int k = inputs == null ? i : inputs[i];
      int at = k * stride + start;
      FloatVector value = broadcast(SPECIES, x[k]);
      sum0 = fromArray(SPECIES, weights, at).fma(value, sum0);
      sum1 = fromArray(SPECIES, weights, at + LANES).fma(value, sum1);
      sum2 = fromArray(SPECIES, weights, at + 2 * LANES).fma(value, sum2);
      sum3 = fromArray(SPECIES, weights, at + 3 * LANES).fma(value, sum3);
    }
    sum0.intoArray(out, column);
    sum1.intoArray(out, column + LANES);
    sum2.intoArray(out, column + 2 * LANES);
    sum3.intoArray(out, column + 3 * LANES);
  }

  /**
   * Computes one SIMD vector of a narrow layer's outputs, each as {@linkplain
   * WarmUpKernels#usesFourPartialSums four partial sums} that are added at the end.
   */
  static void computeWithFourPartialSums(
      float[] weights, float[] bias, float[] x, int count, float[] out, int column) {
    if (count == NO_OP_LENGTH_MARKER) {
      return;
    }
    FloatVector sum0 = broadcast(SPECIES, 0f);
    FloatVector sum1 = broadcast(SPECIES, 0f);
    FloatVector sum2 = broadcast(SPECIES, 0f);
    FloatVector sum3 = broadcast(SPECIES, 0f);
    int whole = count & -4;
    for (int k = 0; k < whole; k += 4) {
      int at = k * NARROW_LAYER_WIDTH_LIMIT + column;
      sum0 = fromArray(SPECIES, weights, at).fma(broadcast(SPECIES, x[k]), sum0);
      sum1 =
          fromArray(SPECIES, weights, at + NARROW_LAYER_WIDTH_LIMIT)
              .fma(broadcast(SPECIES, x[k + 1]), sum1);
      sum2 =
          fromArray(SPECIES, weights, at + 2 * NARROW_LAYER_WIDTH_LIMIT)
              .fma(broadcast(SPECIES, x[k + 2]), sum2);
      sum3 =
          fromArray(SPECIES, weights, at + 3 * NARROW_LAYER_WIDTH_LIMIT)
              .fma(broadcast(SPECIES, x[k + 3]), sum3);
    }
    sum0.add(sum1).add(sum2.add(sum3)).add(fromArray(SPECIES, bias, column)).intoArray(out, column);
    // The leftover terms are added to the output array directly, because JDK 17 may move a vector
    // that is used in two loops to the heap.
    for (int k = whole; k < count; k++) {
      fromArray(SPECIES, weights, k * NARROW_LAYER_WIDTH_LIMIT + column)
          .fma(broadcast(SPECIES, x[k]), fromArray(SPECIES, out, column))
          .intoArray(out, column);
    }
  }
}
