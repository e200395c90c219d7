package org.sb2jvm.engine;

import static jdk.incubator.vector.FloatVector.broadcast;
import static jdk.incubator.vector.FloatVector.fromArray;
import static jdk.incubator.vector.VectorOperators.GT;
import static jdk.incubator.vector.VectorOperators.LT;

import jdk.incubator.vector.FloatVector;
import jdk.incubator.vector.VectorSpecies;

/**
 * Kernels on the Vector API.
 *
 * <p>A vector that crosses a call which the JIT did not inline becomes an object. So each loop is
 * written out in a method of its own, and no helper takes or returns a vector.
 */
final class VectorKernels implements Kernels {
  static final VectorSpecies<Float> SPECIES = FloatVector.SPECIES_PREFERRED;
  static final int LANES = SPECIES.length();

  @Override
  public String name() {
    return "vector";
  }

  @Override
  public int groupRows() {
    return 4 * VectorTileProduct.ROWS;
  }

  @Override
  public Step step(Product product) {
    return product.isSingleRow() ? new VectorRowProduct(product) : new VectorTileProduct(product);
  }

  @Override
  public void tanh(float[] x, float[] out, int size) {
    scaledTanh(x, 1, 0, out, size);
  }

  @Override
  public void sigmoid(float[] x, float[] out, int size) {
    scaledTanh(x, 0.5f, 0.5f, out, size);
  }

  /** Computes {@code scale * tanh(scale * x) + shift}. */
  private static void scaledTanh(float[] values, float scale, float shift, float[] out, int size) {
    FloatVector high = broadcast(SPECIES, Tanh.LIMIT);
    FloatVector low = broadcast(SPECIES, -Tanh.LIMIT);
    FloatVector one = broadcast(SPECIES, 1f);
    for (int i = 0; i < size; i += LANES) {
      FloatVector x = fromArray(SPECIES, values, i).mul(broadcast(SPECIES, scale));
      x = x.blend(low, x.compare(LT, low)).blend(high, x.compare(GT, high));
      FloatVector s = x.mul(x);
      FloatVector p =
          s.fma(broadcast(SPECIES, Tanh.P4), broadcast(SPECIES, Tanh.P3))
              .fma(s, broadcast(SPECIES, Tanh.P2));
      FloatVector q =
          s.fma(broadcast(SPECIES, Tanh.Q4), broadcast(SPECIES, Tanh.Q3))
              .fma(s, broadcast(SPECIES, Tanh.Q2));
      p = p.fma(s, broadcast(SPECIES, Tanh.P1)).fma(s, one);
      q = q.fma(s, broadcast(SPECIES, Tanh.Q1)).fma(s, one);
      x.mul(p).div(q).fma(broadcast(SPECIES, scale), broadcast(SPECIES, shift)).intoArray(out, i);
    }
  }

  @Override
  public void relu(float[] x, float[] out, int size) {
    clip(x, 0, Float.POSITIVE_INFINITY, out, size);
  }

  @Override
  public void clip(float[] values, float low, float high, float[] out, int size) {
    FloatVector lows = broadcast(SPECIES, low);
    FloatVector highs = broadcast(SPECIES, high);
    for (int i = 0; i < size; i += LANES) {
      FloatVector x = fromArray(SPECIES, values, i);
      x = x.blend(lows, x.compare(LT, lows));
      x.blend(highs, x.compare(GT, highs)).intoArray(out, i);
    }
  }

  @Override
  public void add(float[] a, float[] b, float[] out, int size) {
    for (int i = 0; i < size; i += LANES) {
      fromArray(SPECIES, a, i).add(fromArray(SPECIES, b, i)).intoArray(out, i);
    }
  }

  @Override
  public void subtract(float[] a, float[] b, float[] out, int size) {
    for (int i = 0; i < size; i += LANES) {
      fromArray(SPECIES, a, i).sub(fromArray(SPECIES, b, i)).intoArray(out, i);
    }
  }

  @Override
  public void multiply(float[] a, float[] b, float[] out, int size) {
    for (int i = 0; i < size; i += LANES) {
      fromArray(SPECIES, a, i).mul(fromArray(SPECIES, b, i)).intoArray(out, i);
    }
  }

  @Override
  public void divide(float[] a, float[] b, float[] out, int size) {
    for (int i = 0; i < size; i += LANES) {
      fromArray(SPECIES, a, i).div(fromArray(SPECIES, b, i)).intoArray(out, i);
    }
  }
}
