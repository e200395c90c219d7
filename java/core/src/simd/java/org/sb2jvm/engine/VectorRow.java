package org.sb2jvm.engine;

import static jdk.incubator.vector.FloatVector.broadcast;
import static jdk.incubator.vector.FloatVector.fromArray;
import static org.sb2jvm.engine.Product.NARROW;
import static org.sb2jvm.engine.VectorKernels.LANES;
import static org.sb2jvm.engine.VectorKernels.SPECIES;
import static org.sb2jvm.engine.VectorWarmUp.EMPTY_CALL;

import jdk.incubator.vector.FloatVector;

/** Multiplies one row, keeping the sums for some vectors of columns in registers. */
final class VectorRow {
  private VectorRow() {}

  static void multiply(Product product, float[] x, float[] out, Scratch scratch) {
    Matrix matrix = product.matrix;
    float[] weights = matrix.rows[0];
    if (WarmUpKernels.isSplit(product)) {
      for (int column = 0; column < product.width; column += LANES) {
        split(weights, product.bias, x, product.depth, out, column);
      }
      return;
    }
    int[] inputs = product.sparse ? scratch.indices(product.depth) : null;
    int count = product.sparse ? RowLayout.listNonZero(x, product.depth, inputs) : product.depth;
    int column = 0;
    while (column < product.width) {
      int start = matrix.start(column);
      if (product.width - column > 4 * LANES && matrix.stride(column + 4 * LANES) == Matrix.PANEL) {
        int next = matrix.start(column + 4 * LANES);
        eight(weights, start, next, product.bias, x, inputs, count, out, column);
        column += 8 * LANES;
      } else {
        four(weights, start, matrix.stride(column), product.bias, x, inputs, count, out, column);
        column += 4 * LANES;
      }
    }
  }

  /**
   * Computes eight vectors of columns, from the listed inputs or from all if the list is null. With
   * 16 lanes, the vectors span two panels, which start at {@code start} and {@code nextStart}.
   */
  static void eight(
      float[] weights,
      int start,
      int nextStart,
      float[] bias,
      float[] x,
      int[] inputs,
      int count,
      float[] out,
      int column) {
    if (count == EMPTY_CALL) {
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
      int at = k * Matrix.PANEL + start;
      int next = LANES == 16 ? k * Matrix.PANEL + nextStart : at + 4 * LANES;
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
   * Computes four vectors of columns. In a narrow panel, the surplus vectors read later weights,
   * and their sums land in the padding.
   */
  static void four(
      float[] weights,
      int start,
      int stride,
      float[] bias,
      float[] x,
      int[] inputs,
      int count,
      float[] out,
      int column) {
    if (count == EMPTY_CALL) {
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

  /** Computes one vector of a product that {@linkplain WarmUpKernels#isSplit is split}. */
  static void split(float[] weights, float[] bias, float[] x, int count, float[] out, int column) {
    if (count == EMPTY_CALL) {
      return;
    }
    FloatVector sum0 = broadcast(SPECIES, 0f);
    FloatVector sum1 = broadcast(SPECIES, 0f);
    FloatVector sum2 = broadcast(SPECIES, 0f);
    FloatVector sum3 = broadcast(SPECIES, 0f);
    int whole = count & -4;
    for (int k = 0; k < whole; k += 4) {
      int at = k * NARROW + column;
      sum0 = fromArray(SPECIES, weights, at).fma(broadcast(SPECIES, x[k]), sum0);
      sum1 = fromArray(SPECIES, weights, at + NARROW).fma(broadcast(SPECIES, x[k + 1]), sum1);
      sum2 = fromArray(SPECIES, weights, at + 2 * NARROW).fma(broadcast(SPECIES, x[k + 2]), sum2);
      sum3 = fromArray(SPECIES, weights, at + 3 * NARROW).fma(broadcast(SPECIES, x[k + 3]), sum3);
    }
    sum0.add(sum1).add(sum2.add(sum3)).add(fromArray(SPECIES, bias, column)).intoArray(out, column);
    // The last terms are added through memory, because JDK 17 may move a vector that two loops
    // carry to the heap.
    for (int k = whole; k < count; k++) {
      fromArray(SPECIES, weights, k * NARROW + column)
          .fma(broadcast(SPECIES, x[k]), fromArray(SPECIES, out, column))
          .intoArray(out, column);
    }
  }
}
