package org.sb2jvm.engine;

import static jdk.incubator.vector.FloatVector.broadcast;
import static jdk.incubator.vector.FloatVector.fromArray;
import static org.sb2jvm.engine.VectorWarmUp.NO_OP_LENGTH_MARKER;

import jdk.incubator.vector.FloatVector;
import jdk.incubator.vector.VectorSpecies;

/**
 * Implements the engine's inner loops on the Vector API, with exactly the same results as {@link
 * WarmUpKernels}.
 *
 * <p>A vector that crosses a call which the JIT did not inline becomes an object. So each loop is
 * written out in a method of its own, and no helper takes or returns a vector. {@link VectorWarmUp}
 * must list each such method.
 */
final class VectorKernels extends WarmUpKernels {
  static final VectorSpecies<Float> SPECIES = FloatVector.SPECIES_PREFERRED;
  static final int LANES = SPECIES.length();

  @Override
  void multiplyChosenRows(
      MatrixProduct product,
      float[] x,
      int[] chosen,
      int count,
      float[] out,
      ScratchArrays scratch) {
    // A tile of five rows costs the same when it is not full, so one or two leftover rows are
    // quicker to compute singly.
    int rest = count % VectorFiveRowProduct.ROWS_PER_TILE;
    int done = rest <= 2 ? count - rest : count;
    VectorFiveRowProduct.multiply(product, x, chosen, done, out, scratch);
    for (; done < count; done++) {
      multiplyRowAtIndex(product, x, chosen[done], out, scratch);
    }
  }

  @Override
  void multiplyContiguousRow(MatrixProduct product, float[] x, float[] out, ScratchArrays scratch) {
    VectorRowProduct.multiply(product, x, out, scratch);
    if (product.relu) {
      relu(out, 0, product.width);
    }
  }

  /**
   * Applies a relu to {@code size} sums in place, with exactly the results of {@link
   * MatrixProduct#applyFusedRelu}.
   */
  static void relu(float[] sums, int first, int size) {
    if (size == NO_OP_LENGTH_MARKER) {
      return;
    }
    FloatVector zero = broadcast(SPECIES, 0f);
    for (int i = 0; i < size; i += LANES) {
      FloatVector sum = fromArray(SPECIES, sums, first + i);
      sum.blend(zero, sum.lt(zero)).intoArray(sums, first + i);
    }
  }

  @Override
  void tanh(float[] values, float scale, float shift, float[] out, int size) {
    if (size == NO_OP_LENGTH_MARKER) {
      return;
    }
    FloatVector high = broadcast(SPECIES, TanhApproximation.MAX_INPUT_MAGNITUDE);
    FloatVector low = broadcast(SPECIES, -TanhApproximation.MAX_INPUT_MAGNITUDE);
    FloatVector one = broadcast(SPECIES, 1f);
    for (int i = 0; i < size; i += LANES) {
      FloatVector x = fromArray(SPECIES, values, i).mul(broadcast(SPECIES, scale));
      x = x.blend(low, x.lt(low)).blend(high, high.lt(x));
      FloatVector s = x.mul(x);
      FloatVector p =
          s.fma(broadcast(SPECIES, TanhApproximation.P4), broadcast(SPECIES, TanhApproximation.P3))
              .fma(s, broadcast(SPECIES, TanhApproximation.P2));
      FloatVector q =
          s.fma(broadcast(SPECIES, TanhApproximation.Q4), broadcast(SPECIES, TanhApproximation.Q3))
              .fma(s, broadcast(SPECIES, TanhApproximation.Q2));
      p = p.fma(s, broadcast(SPECIES, TanhApproximation.P1)).fma(s, one);
      q = q.fma(s, broadcast(SPECIES, TanhApproximation.Q1)).fma(s, one);
      x.mul(p).div(q).fma(broadcast(SPECIES, scale), broadcast(SPECIES, shift)).intoArray(out, i);
    }
  }

  @Override
  void clip(float[] values, float low, float high, float[] out, int size) {
    if (size == NO_OP_LENGTH_MARKER) {
      return;
    }
    FloatVector lows = broadcast(SPECIES, low);
    FloatVector highs = broadcast(SPECIES, high);
    FloatVector zero = broadcast(SPECIES, 0f);
    for (int i = 0; i < size; i += LANES) {
      FloatVector x = fromArray(SPECIES, values, i);
      x = x.blend(lows, x.lt(lows));
      x.blend(highs, highs.lt(x)).add(zero).intoArray(out, i);
    }
  }

  @Override
  void add(float[] a, float[] b, float[] out, int size) {
    if (size == NO_OP_LENGTH_MARKER) {
      return;
    }
    for (int i = 0; i < size; i += LANES) {
      fromArray(SPECIES, a, i).add(fromArray(SPECIES, b, i)).intoArray(out, i);
    }
  }

  @Override
  void subtract(float[] a, float[] b, float[] out, int size) {
    if (size == NO_OP_LENGTH_MARKER) {
      return;
    }
    for (int i = 0; i < size; i += LANES) {
      fromArray(SPECIES, a, i).sub(fromArray(SPECIES, b, i)).intoArray(out, i);
    }
  }

  @Override
  void multiplyElementwise(float[] a, float[] b, float[] out, int size) {
    if (size == NO_OP_LENGTH_MARKER) {
      return;
    }
    for (int i = 0; i < size; i += LANES) {
      fromArray(SPECIES, a, i).mul(fromArray(SPECIES, b, i)).intoArray(out, i);
    }
  }

  @Override
  void divide(float[] a, float[] b, float[] out, int size) {
    if (size == NO_OP_LENGTH_MARKER) {
      return;
    }
    for (int i = 0; i < size; i += LANES) {
      fromArray(SPECIES, a, i).div(fromArray(SPECIES, b, i)).intoArray(out, i);
    }
  }
}
