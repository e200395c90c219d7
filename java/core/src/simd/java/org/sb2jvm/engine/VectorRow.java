package org.sb2jvm.engine;

import static jdk.incubator.vector.FloatVector.broadcast;
import static jdk.incubator.vector.FloatVector.fromArray;
import static org.sb2jvm.engine.VectorKernels.LANES;
import static org.sb2jvm.engine.VectorKernels.SPECIES;
import static org.sb2jvm.engine.VectorWarmUp.IDLE;

import jdk.incubator.vector.FloatVector;

/** Multiplies one row, keeping the sums for some vectors of columns in registers. */
final class VectorRow {
  private VectorRow() {}

  /** Tells whether a matrix has panels that are wide enough for this class, or only one. */
  static boolean reads(Matrix matrix) {
    return matrix.stride == Matrix.PANEL || matrix.width <= matrix.stride;
  }

  static void multiply(Product product, float[] x, float[] out, Scratch scratch) {
    int[] inputs = product.sparse ? scratch.indices(product.depth) : null;
    int count = product.sparse ? Rows.listNonZero(x, product.depth, inputs) : product.depth;
    Matrix matrix = product.matrix;
    float[] weights = matrix.rows[0];
    int column = 0;
    while (column < product.width) {
      int start = matrix.start(column);
      if (product.paired) {
        int[] listed = product.sparse ? inputs : product.everyInput;
        paired(weights, start, matrix.stride, product.bias, x, listed, count, out, column);
        column += LANES;
      } else if (product.width - column > 4 * LANES) {
        int next = matrix.start(column + 4 * LANES);
        eight(weights, start, next, matrix.stride, product.bias, x, inputs, count, out, column);
        column += 8 * LANES;
      } else {
        four(weights, start, matrix.stride, product.bias, x, inputs, count, out, column);
        column += 4 * LANES;
      }
    }
  }

  /** Takes null for all inputs. Eight vectors of 16 lanes span two panels, which start apart. */
  static void eight(
      float[] weights,
      int start,
      int nextStart,
      int stride,
      float[] bias,
      float[] x,
      int[] inputs,
      int count,
      float[] out,
      int column) {
    if (count == IDLE) {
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
      int at = k * stride + start;
      int next = LANES == 16 ? k * stride + nextStart : at + 4 * LANES;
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
    if (count == IDLE) {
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

  /** Computes one vector of a product that is {@link Product#paired}. */
  static void paired(
      float[] weights,
      int start,
      int stride,
      float[] bias,
      float[] x,
      int[] inputs,
      int count,
      float[] out,
      int column) {
    if (count == IDLE) {
      return;
    }
    FloatVector even = fromArray(SPECIES, bias, column);
    FloatVector odd = broadcast(SPECIES, 0f);
    for (int i = 1; i < count; i += 2) {
      int k = inputs[i - 1];
      even = fromArray(SPECIES, weights, k * stride + start).fma(broadcast(SPECIES, x[k]), even);
      k = inputs[i];
      odd = fromArray(SPECIES, weights, k * stride + start).fma(broadcast(SPECIES, x[k]), odd);
    }
    // Each branch stores its own result: JDK 17 may put a vector that they share on the heap.
    if (count % 2 == 0) {
      even.add(odd).intoArray(out, column);
    } else {
      int k = inputs[count - 1];
      FloatVector last = fromArray(SPECIES, weights, k * stride + start);
      last.fma(broadcast(SPECIES, x[k]), even).add(odd).intoArray(out, column);
    }
  }
}
