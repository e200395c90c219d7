package org.sb2jvm.engine;

import static jdk.incubator.vector.FloatVector.broadcast;
import static jdk.incubator.vector.FloatVector.fromArray;
import static org.sb2jvm.engine.VectorKernels.LANES;
import static org.sb2jvm.engine.VectorKernels.SPECIES;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import jdk.incubator.vector.FloatVector;

/** Multiplies one row, keeping the sums for a panel of columns in registers. */
final class VectorRowProduct extends Step {
  private final int depth;
  private final boolean sparse;
  private final float[] bias;

  /** The weights in panels of eight vectors, then four (the last may be padding), then one. */
  private final float[][] panels;

  private final int vectors;

  VectorRowProduct(Product product) {
    super(product.result, product.x);
    depth = product.depth;
    vectors = (product.width + LANES - 1) / LANES;
    // Listing an input costs more than skipping half of two vectors saves.
    sparse = product.sparse && vectors > 2;
    bias = Arrays.copyOf(product.bias, (vectors + 1) * LANES);
    List<float[]> packed = new ArrayList<>();
    for (int done = 0; done < vectors; done += panelVectors(done)) {
      packed.add(product.panel(done * LANES, panelVectors(done) * LANES));
    }
    panels = packed.toArray(new float[0][]);
  }

  private int panelVectors(int done) {
    int left = vectors - done;
    return left >= 8 ? 8 : left >= 3 ? 4 : 1;
  }

  @Override
  void run(Frame frame) {
    float[] x = frame.buffers[inputs[0]];
    float[] out = frame.buffers[output];
    int[] indices = sparse ? frame.indices(depth) : null;
    int count = sparse ? Rows.listNonZero(x, depth, indices) : depth;
    int done = 0;
    for (float[] panel : panels) {
      int taken = panelVectors(done);
      if (taken == 8) {
        eight(panel, x, indices, count, out, done * LANES);
      } else if (taken == 4) {
        four(panel, x, indices, count, out, done * LANES);
      } else {
        one(panel, x, indices, count, out, done * LANES);
      }
      done += taken;
    }
  }

  private void eight(float[] panel, float[] x, int[] indices, int count, float[] out, int column) {
    FloatVector sum0 = broadcast(SPECIES, 0f);
    FloatVector sum1 = broadcast(SPECIES, 0f);
    FloatVector sum2 = broadcast(SPECIES, 0f);
    FloatVector sum3 = broadcast(SPECIES, 0f);
    FloatVector sum4 = broadcast(SPECIES, 0f);
    FloatVector sum5 = broadcast(SPECIES, 0f);
    FloatVector sum6 = broadcast(SPECIES, 0f);
    FloatVector sum7 = broadcast(SPECIES, 0f);
    for (int i = 0; i < count; i++) {
      int k = indices == null ? i : indices[i];
      int at = k * 8 * LANES;
      FloatVector value = broadcast(SPECIES, x[k]);
      sum0 = fromArray(SPECIES, panel, at).fma(value, sum0);
      sum1 = fromArray(SPECIES, panel, at + LANES).fma(value, sum1);
      sum2 = fromArray(SPECIES, panel, at + 2 * LANES).fma(value, sum2);
      sum3 = fromArray(SPECIES, panel, at + 3 * LANES).fma(value, sum3);
      sum4 = fromArray(SPECIES, panel, at + 4 * LANES).fma(value, sum4);
      sum5 = fromArray(SPECIES, panel, at + 5 * LANES).fma(value, sum5);
      sum6 = fromArray(SPECIES, panel, at + 6 * LANES).fma(value, sum6);
      sum7 = fromArray(SPECIES, panel, at + 7 * LANES).fma(value, sum7);
    }
    sum0.add(fromArray(SPECIES, bias, column)).intoArray(out, column);
    sum1.add(fromArray(SPECIES, bias, column + LANES)).intoArray(out, column + LANES);
    sum2.add(fromArray(SPECIES, bias, column + 2 * LANES)).intoArray(out, column + 2 * LANES);
    sum3.add(fromArray(SPECIES, bias, column + 3 * LANES)).intoArray(out, column + 3 * LANES);
    sum4.add(fromArray(SPECIES, bias, column + 4 * LANES)).intoArray(out, column + 4 * LANES);
    sum5.add(fromArray(SPECIES, bias, column + 5 * LANES)).intoArray(out, column + 5 * LANES);
    sum6.add(fromArray(SPECIES, bias, column + 6 * LANES)).intoArray(out, column + 6 * LANES);
    sum7.add(fromArray(SPECIES, bias, column + 7 * LANES)).intoArray(out, column + 7 * LANES);
  }

  private void four(float[] panel, float[] x, int[] indices, int count, float[] out, int column) {
    FloatVector sum0 = broadcast(SPECIES, 0f);
    FloatVector sum1 = broadcast(SPECIES, 0f);
    FloatVector sum2 = broadcast(SPECIES, 0f);
    FloatVector sum3 = broadcast(SPECIES, 0f);
    for (int i = 0; i < count; i++) {
      int k = indices == null ? i : indices[i];
      int at = k * 4 * LANES;
      FloatVector value = broadcast(SPECIES, x[k]);
      sum0 = fromArray(SPECIES, panel, at).fma(value, sum0);
      sum1 = fromArray(SPECIES, panel, at + LANES).fma(value, sum1);
      sum2 = fromArray(SPECIES, panel, at + 2 * LANES).fma(value, sum2);
      sum3 = fromArray(SPECIES, panel, at + 3 * LANES).fma(value, sum3);
    }
    sum0.add(fromArray(SPECIES, bias, column)).intoArray(out, column);
    sum1.add(fromArray(SPECIES, bias, column + LANES)).intoArray(out, column + LANES);
    sum2.add(fromArray(SPECIES, bias, column + 2 * LANES)).intoArray(out, column + 2 * LANES);
    sum3.add(fromArray(SPECIES, bias, column + 3 * LANES)).intoArray(out, column + 3 * LANES);
  }

  /** Splits the inputs over four sums, as each addition to one sum waits for the last. */
  private void one(float[] panel, float[] x, int[] indices, int count, float[] out, int column) {
    FloatVector sum0 = broadcast(SPECIES, 0f);
    FloatVector sum1 = broadcast(SPECIES, 0f);
    FloatVector sum2 = broadcast(SPECIES, 0f);
    FloatVector sum3 = broadcast(SPECIES, 0f);
    int i = 0;
    for (; i < count - 3; i += 4) {
      int k = indices == null ? i : indices[i];
      sum0 = fromArray(SPECIES, panel, k * LANES).fma(broadcast(SPECIES, x[k]), sum0);
      k = indices == null ? i + 1 : indices[i + 1];
      sum1 = fromArray(SPECIES, panel, k * LANES).fma(broadcast(SPECIES, x[k]), sum1);
      k = indices == null ? i + 2 : indices[i + 2];
      sum2 = fromArray(SPECIES, panel, k * LANES).fma(broadcast(SPECIES, x[k]), sum2);
      k = indices == null ? i + 3 : indices[i + 3];
      sum3 = fromArray(SPECIES, panel, k * LANES).fma(broadcast(SPECIES, x[k]), sum3);
    }
    sum0.add(sum1).add(sum2.add(sum3)).add(fromArray(SPECIES, bias, column)).intoArray(out, column);
    // Through memory, because JDK 17 may put a vector that two loops carry on the heap.
    for (; i < count; i++) {
      int k = indices == null ? i : indices[i];
      fromArray(SPECIES, panel, k * LANES)
          .fma(broadcast(SPECIES, x[k]), fromArray(SPECIES, out, column))
          .intoArray(out, column);
    }
  }
}
