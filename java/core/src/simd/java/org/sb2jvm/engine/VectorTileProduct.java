package org.sb2jvm.engine;

import static jdk.incubator.vector.FloatVector.broadcast;
import static jdk.incubator.vector.FloatVector.fromArray;
import static jdk.incubator.vector.VectorOperators.LT;
import static org.sb2jvm.engine.VectorKernels.LANES;
import static org.sb2jvm.engine.VectorKernels.SPECIES;

import java.util.Arrays;
import jdk.incubator.vector.FloatVector;

/**
 * Multiplies many rows in tiles of five or six rows by two vectors, whose sums stay in registers.
 */
final class VectorTileProduct extends Step {
  /** AVX2, with eight lanes, has 16 registers, and a sixth row would spill from them. */
  static final int ROWS = LANES == 8 ? 5 : 6;

  private static final int COLUMNS = 2 * LANES;

  private final Tensor input;
  private final int size;
  private final int depth;
  private final int width;
  private final float[] bias;
  private final float[][] panels;

  /** Where each row is read and written. The last row repeats, to fill the last tile. */
  private final int[] starts;

  private final int[] targets;

  /** Where each input lies in its row, or null if they follow one another. */
  private final int[] offsets;

  VectorTileProduct(Product product) {
    super(product.result, product.x);
    input = product.x;
    size = product.result.size;
    depth = product.depth;
    offsets = product.rows.runs.length == 1 ? null : product.rows.offsets();
    width = product.width;
    panels = new float[(width + COLUMNS - 1) / COLUMNS][];
    for (int i = 0; i < panels.length; i++) {
      panels[i] = product.panel(i * COLUMNS, COLUMNS);
    }
    bias = Arrays.copyOf(product.bias, panels.length * COLUMNS);
    int count = product.rows.count();
    starts = new int[(count + ROWS - 1) / ROWS * ROWS];
    targets = new int[starts.length];
    for (int i = 0; i < starts.length; i++) {
      int row = Math.min(i, count - 1);
      starts[i] = product.rows.starts[row];
      targets[i] = row * width;
    }
  }

  @Override
  void run(Frame frame) {
    multiply(frame.buffers[inputs[0]], frame.buffers[output], Float.NEGATIVE_INFINITY);
  }

  @Override
  Step withRelu(Tensor result) {
    if (result.size != size) {
      return null;
    }
    return new Step(result, input) {
      @Override
      void run(Frame frame) {
        multiply(frame.buffers[inputs[0]], frame.buffers[output], 0);
      }
    };
  }

  /** Raises the results that are below {@code floor} to it. */
  private void multiply(float[] x, float[] out, float floor) {
    // The last panel may spill into the next row, so it goes first and the others write over that.
    for (int i = panels.length - 1; i >= 0; i--) {
      for (int row = 0; row < starts.length; row += ROWS) {
        if (width - i * COLUMNS > LANES) {
          tile(panels[i], x, row, out, i * COLUMNS, floor);
        } else {
          halfTile(panels[i], x, row, out, i * COLUMNS, floor);
        }
      }
    }
  }

  /** One flat loop, because JDK 17 keeps vectors that nested loops carry on the heap. */
  private void tile(float[] panel, float[] x, int row, float[] out, int column, float floor) {
    FloatVector left0 = fromArray(SPECIES, bias, column);
    FloatVector right0 = fromArray(SPECIES, bias, column + LANES);
    FloatVector left1 = fromArray(SPECIES, bias, column);
    FloatVector right1 = fromArray(SPECIES, bias, column + LANES);
    FloatVector left2 = fromArray(SPECIES, bias, column);
    FloatVector right2 = fromArray(SPECIES, bias, column + LANES);
    FloatVector left3 = fromArray(SPECIES, bias, column);
    FloatVector right3 = fromArray(SPECIES, bias, column + LANES);
    FloatVector left4 = fromArray(SPECIES, bias, column);
    FloatVector right4 = fromArray(SPECIES, bias, column + LANES);
    FloatVector left5 = fromArray(SPECIES, bias, column);
    FloatVector right5 = fromArray(SPECIES, bias, column + LANES);
    int start0 = starts[row];
    int start1 = starts[row + 1];
    int start2 = starts[row + 2];
    int start3 = starts[row + 3];
    int start4 = starts[row + 4];
    int start5 = starts[row + ROWS - 1];
    for (int k = 0; k < depth; k++) {
      int at = offsets == null ? k : offsets[k];
      FloatVector left = fromArray(SPECIES, panel, k * COLUMNS);
      FloatVector right = fromArray(SPECIES, panel, k * COLUMNS + LANES);
      FloatVector value = broadcast(SPECIES, x[start0 + at]);
      left0 = value.fma(left, left0);
      right0 = value.fma(right, right0);
      value = broadcast(SPECIES, x[start1 + at]);
      left1 = value.fma(left, left1);
      right1 = value.fma(right, right1);
      value = broadcast(SPECIES, x[start2 + at]);
      left2 = value.fma(left, left2);
      right2 = value.fma(right, right2);
      value = broadcast(SPECIES, x[start3 + at]);
      left3 = value.fma(left, left3);
      right3 = value.fma(right, right3);
      value = broadcast(SPECIES, x[start4 + at]);
      left4 = value.fma(left, left4);
      right4 = value.fma(right, right4);
      if (ROWS > 5) {
        value = broadcast(SPECIES, x[start5 + at]);
        left5 = value.fma(left, left5);
        right5 = value.fma(right, right5);
      }
    }
    FloatVector floors = broadcast(SPECIES, floor);
    left0.blend(floors, left0.compare(LT, floors)).intoArray(out, targets[row] + column);
    right0.blend(floors, right0.compare(LT, floors)).intoArray(out, targets[row] + column + LANES);
    left1.blend(floors, left1.compare(LT, floors)).intoArray(out, targets[row + 1] + column);
    right1
        .blend(floors, right1.compare(LT, floors))
        .intoArray(out, targets[row + 1] + column + LANES);
    left2.blend(floors, left2.compare(LT, floors)).intoArray(out, targets[row + 2] + column);
    right2
        .blend(floors, right2.compare(LT, floors))
        .intoArray(out, targets[row + 2] + column + LANES);
    left3.blend(floors, left3.compare(LT, floors)).intoArray(out, targets[row + 3] + column);
    right3
        .blend(floors, right3.compare(LT, floors))
        .intoArray(out, targets[row + 3] + column + LANES);
    left4.blend(floors, left4.compare(LT, floors)).intoArray(out, targets[row + 4] + column);
    right4
        .blend(floors, right4.compare(LT, floors))
        .intoArray(out, targets[row + 4] + column + LANES);
    if (ROWS > 5) {
      left5.blend(floors, left5.compare(LT, floors)).intoArray(out, targets[row + 5] + column);
      right5
          .blend(floors, right5.compare(LT, floors))
          .intoArray(out, targets[row + 5] + column + LANES);
    }
  }

  /** The left half of a tile, for a last panel that has no more. */
  private void halfTile(float[] panel, float[] x, int row, float[] out, int column, float floor) {
    FloatVector left0 = fromArray(SPECIES, bias, column);
    FloatVector left1 = fromArray(SPECIES, bias, column);
    FloatVector left2 = fromArray(SPECIES, bias, column);
    FloatVector left3 = fromArray(SPECIES, bias, column);
    FloatVector left4 = fromArray(SPECIES, bias, column);
    FloatVector left5 = fromArray(SPECIES, bias, column);
    int start0 = starts[row];
    int start1 = starts[row + 1];
    int start2 = starts[row + 2];
    int start3 = starts[row + 3];
    int start4 = starts[row + 4];
    int start5 = starts[row + ROWS - 1];
    for (int k = 0; k < depth; k++) {
      int at = offsets == null ? k : offsets[k];
      FloatVector left = fromArray(SPECIES, panel, k * COLUMNS);
      FloatVector value = broadcast(SPECIES, x[start0 + at]);
      left0 = value.fma(left, left0);
      value = broadcast(SPECIES, x[start1 + at]);
      left1 = value.fma(left, left1);
      value = broadcast(SPECIES, x[start2 + at]);
      left2 = value.fma(left, left2);
      value = broadcast(SPECIES, x[start3 + at]);
      left3 = value.fma(left, left3);
      value = broadcast(SPECIES, x[start4 + at]);
      left4 = value.fma(left, left4);
      if (ROWS > 5) {
        value = broadcast(SPECIES, x[start5 + at]);
        left5 = value.fma(left, left5);
      }
    }
    FloatVector floors = broadcast(SPECIES, floor);
    left0.blend(floors, left0.compare(LT, floors)).intoArray(out, targets[row] + column);
    left1.blend(floors, left1.compare(LT, floors)).intoArray(out, targets[row + 1] + column);
    left2.blend(floors, left2.compare(LT, floors)).intoArray(out, targets[row + 2] + column);
    left3.blend(floors, left3.compare(LT, floors)).intoArray(out, targets[row + 3] + column);
    left4.blend(floors, left4.compare(LT, floors)).intoArray(out, targets[row + 4] + column);
    if (ROWS > 5) {
      left5.blend(floors, left5.compare(LT, floors)).intoArray(out, targets[row + 5] + column);
    }
  }
}
