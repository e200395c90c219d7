package org.sb2jvm.engine;

import static jdk.incubator.vector.FloatVector.broadcast;
import static jdk.incubator.vector.FloatVector.fromArray;
import static org.sb2jvm.engine.VectorFiveRowProduct.SCRATCH_ROW_STRIDE;
import static org.sb2jvm.engine.VectorKernels.LANES;
import static org.sb2jvm.engine.VectorKernels.SPECIES;
import static org.sb2jvm.engine.VectorWarmUp.NO_OP_LENGTH_MARKER;

import jdk.incubator.vector.FloatVector;

/**
 * Holds the inner loops of {@link VectorFiveRowProduct}, which keep the sums of five rows in
 * registers. In a variable such as {@code b3}, the letter is the vector of columns, and the digit
 * is the row.
 *
 * <p>A row's sums start from {@code initial} at its entry of {@code origins}, and end in {@code
 * out} at its entry of {@code targets}. A null list of inputs stands for all inputs. No loop is
 * nested, because JDK 17 keeps vectors that nested loops carry on the heap.
 */
final class VectorTileLoops {
  private VectorTileLoops() {}

  /**
   * Computes 64 output columns for five rows, in the 32 registers of AVX-512. A relu cannot be
   * fused into this method: the JIT would stop inlining, and allocate the vectors as objects.
   */
  static void computeFourOutputVectors(
      float[] weights,
      int start,
      int[] inputs,
      int count,
      float[] x,
      float[] initial,
      int[] origins,
      float[] out,
      int[] targets,
      int column) {
    if (count == NO_OP_LENGTH_MARKER) {
      return;
    }
    FloatVector a0 = fromArray(SPECIES, initial, origins[0] + column);
    FloatVector b0 = fromArray(SPECIES, initial, origins[0] + column + LANES);
    FloatVector c0 = fromArray(SPECIES, initial, origins[0] + column + 2 * LANES);
    FloatVector d0 = fromArray(SPECIES, initial, origins[0] + column + 3 * LANES);
    FloatVector a1 = fromArray(SPECIES, initial, origins[1] + column);
    FloatVector b1 = fromArray(SPECIES, initial, origins[1] + column + LANES);
    FloatVector c1 = fromArray(SPECIES, initial, origins[1] + column + 2 * LANES);
    FloatVector d1 = fromArray(SPECIES, initial, origins[1] + column + 3 * LANES);
    FloatVector a2 = fromArray(SPECIES, initial, origins[2] + column);
    FloatVector b2 = fromArray(SPECIES, initial, origins[2] + column + LANES);
    FloatVector c2 = fromArray(SPECIES, initial, origins[2] + column + 2 * LANES);
    FloatVector d2 = fromArray(SPECIES, initial, origins[2] + column + 3 * LANES);
    FloatVector a3 = fromArray(SPECIES, initial, origins[3] + column);
    FloatVector b3 = fromArray(SPECIES, initial, origins[3] + column + LANES);
    FloatVector c3 = fromArray(SPECIES, initial, origins[3] + column + 2 * LANES);
    FloatVector d3 = fromArray(SPECIES, initial, origins[3] + column + 3 * LANES);
    FloatVector a4 = fromArray(SPECIES, initial, origins[4] + column);
    FloatVector b4 = fromArray(SPECIES, initial, origins[4] + column + LANES);
    FloatVector c4 = fromArray(SPECIES, initial, origins[4] + column + 2 * LANES);
    FloatVector d4 = fromArray(SPECIES, initial, origins[4] + column + 3 * LANES);
    for (int i = 0; i < count; i++) {
      int k = inputs == null ? i : inputs[i];
      int at = k * WeightMatrix.COLUMNS_PER_PANEL + start;
      FloatVector a = fromArray(SPECIES, weights, at);
      FloatVector b = fromArray(SPECIES, weights, at + LANES);
      FloatVector c = fromArray(SPECIES, weights, at + 2 * LANES);
      FloatVector d = fromArray(SPECIES, weights, at + 3 * LANES);
      FloatVector value = broadcast(SPECIES, x[k]);
      a0 = value.fma(a, a0);
      b0 = value.fma(b, b0);
      c0 = value.fma(c, c0);
      d0 = value.fma(d, d0);
      value = broadcast(SPECIES, x[k + SCRATCH_ROW_STRIDE]);
      a1 = value.fma(a, a1);
      b1 = value.fma(b, b1);
      c1 = value.fma(c, c1);
      d1 = value.fma(d, d1);
      value = broadcast(SPECIES, x[k + 2 * SCRATCH_ROW_STRIDE]);
      a2 = value.fma(a, a2);
      b2 = value.fma(b, b2);
      c2 = value.fma(c, c2);
      d2 = value.fma(d, d2);
      value = broadcast(SPECIES, x[k + 3 * SCRATCH_ROW_STRIDE]);
      a3 = value.fma(a, a3);
      b3 = value.fma(b, b3);
      c3 = value.fma(c, c3);
      d3 = value.fma(d, d3);
      value = broadcast(SPECIES, x[k + 4 * SCRATCH_ROW_STRIDE]);
      a4 = value.fma(a, a4);
      b4 = value.fma(b, b4);
      c4 = value.fma(c, c4);
      d4 = value.fma(d, d4);
    }
    a0.intoArray(out, targets[0] + column);
    b0.intoArray(out, targets[0] + column + LANES);
    c0.intoArray(out, targets[0] + column + 2 * LANES);
    d0.intoArray(out, targets[0] + column + 3 * LANES);
    a1.intoArray(out, targets[1] + column);
    b1.intoArray(out, targets[1] + column + LANES);
    c1.intoArray(out, targets[1] + column + 2 * LANES);
    d1.intoArray(out, targets[1] + column + 3 * LANES);
    a2.intoArray(out, targets[2] + column);
    b2.intoArray(out, targets[2] + column + LANES);
    c2.intoArray(out, targets[2] + column + 2 * LANES);
    d2.intoArray(out, targets[2] + column + 3 * LANES);
    a3.intoArray(out, targets[3] + column);
    b3.intoArray(out, targets[3] + column + LANES);
    c3.intoArray(out, targets[3] + column + 2 * LANES);
    d3.intoArray(out, targets[3] + column + 3 * LANES);
    a4.intoArray(out, targets[4] + column);
    b4.intoArray(out, targets[4] + column + LANES);
    c4.intoArray(out, targets[4] + column + 2 * LANES);
    d4.intoArray(out, targets[4] + column + 3 * LANES);
  }

  static void computeTwoOutputVectors(
      float[] weights,
      int start,
      int stride,
      int[] inputs,
      int count,
      float[] x,
      float[] initial,
      int[] origins,
      float[] out,
      int[] targets,
      int column) {
    if (count == NO_OP_LENGTH_MARKER) {
      return;
    }
    FloatVector a0 = fromArray(SPECIES, initial, origins[0] + column);
    FloatVector b0 = fromArray(SPECIES, initial, origins[0] + column + LANES);
    FloatVector a1 = fromArray(SPECIES, initial, origins[1] + column);
    FloatVector b1 = fromArray(SPECIES, initial, origins[1] + column + LANES);
    FloatVector a2 = fromArray(SPECIES, initial, origins[2] + column);
    FloatVector b2 = fromArray(SPECIES, initial, origins[2] + column + LANES);
    FloatVector a3 = fromArray(SPECIES, initial, origins[3] + column);
    FloatVector b3 = fromArray(SPECIES, initial, origins[3] + column + LANES);
    FloatVector a4 = fromArray(SPECIES, initial, origins[4] + column);
    FloatVector b4 = fromArray(SPECIES, initial, origins[4] + column + LANES);
    for (int i = 0; i < count; i++) {
      int k = inputs == null ? i : inputs[i];
      int at = k * stride + start;
      FloatVector a = fromArray(SPECIES, weights, at);
      FloatVector b = fromArray(SPECIES, weights, at + LANES);
      FloatVector value = broadcast(SPECIES, x[k]);
      a0 = value.fma(a, a0);
      b0 = value.fma(b, b0);
      value = broadcast(SPECIES, x[k + SCRATCH_ROW_STRIDE]);
      a1 = value.fma(a, a1);
      b1 = value.fma(b, b1);
      value = broadcast(SPECIES, x[k + 2 * SCRATCH_ROW_STRIDE]);
      a2 = value.fma(a, a2);
      b2 = value.fma(b, b2);
      value = broadcast(SPECIES, x[k + 3 * SCRATCH_ROW_STRIDE]);
      a3 = value.fma(a, a3);
      b3 = value.fma(b, b3);
      value = broadcast(SPECIES, x[k + 4 * SCRATCH_ROW_STRIDE]);
      a4 = value.fma(a, a4);
      b4 = value.fma(b, b4);
    }
    a0.intoArray(out, targets[0] + column);
    b0.intoArray(out, targets[0] + column + LANES);
    a1.intoArray(out, targets[1] + column);
    b1.intoArray(out, targets[1] + column + LANES);
    a2.intoArray(out, targets[2] + column);
    b2.intoArray(out, targets[2] + column + LANES);
    a3.intoArray(out, targets[3] + column);
    b3.intoArray(out, targets[3] + column + LANES);
    a4.intoArray(out, targets[4] + column);
    b4.intoArray(out, targets[4] + column + LANES);
  }

  static void computeOneOutputVector(
      float[] weights,
      int start,
      int stride,
      int[] inputs,
      int count,
      float[] x,
      float[] initial,
      int[] origins,
      float[] out,
      int[] targets,
      int column) {
    if (count == NO_OP_LENGTH_MARKER) {
      return;
    }
    FloatVector a0 = fromArray(SPECIES, initial, origins[0] + column);
    FloatVector a1 = fromArray(SPECIES, initial, origins[1] + column);
    FloatVector a2 = fromArray(SPECIES, initial, origins[2] + column);
    FloatVector a3 = fromArray(SPECIES, initial, origins[3] + column);
    FloatVector a4 = fromArray(SPECIES, initial, origins[4] + column);
    for (int i = 0; i < count; i++) {
      int k = inputs == null ? i : inputs[i];
      int at = k * stride + start;
      FloatVector a = fromArray(SPECIES, weights, at);
      FloatVector value = broadcast(SPECIES, x[k]);
      a0 = value.fma(a, a0);
      value = broadcast(SPECIES, x[k + SCRATCH_ROW_STRIDE]);
      a1 = value.fma(a, a1);
      value = broadcast(SPECIES, x[k + 2 * SCRATCH_ROW_STRIDE]);
      a2 = value.fma(a, a2);
      value = broadcast(SPECIES, x[k + 3 * SCRATCH_ROW_STRIDE]);
      a3 = value.fma(a, a3);
      value = broadcast(SPECIES, x[k + 4 * SCRATCH_ROW_STRIDE]);
      a4 = value.fma(a, a4);
    }
    a0.intoArray(out, targets[0] + column);
    a1.intoArray(out, targets[1] + column);
    a2.intoArray(out, targets[2] + column);
    a3.intoArray(out, targets[3] + column);
    a4.intoArray(out, targets[4] + column);
  }
}
