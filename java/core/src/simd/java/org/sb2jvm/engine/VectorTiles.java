package org.sb2jvm.engine;

import static jdk.incubator.vector.FloatVector.broadcast;
import static jdk.incubator.vector.FloatVector.fromArray;
import static org.sb2jvm.engine.VectorKernels.LANES;
import static org.sb2jvm.engine.VectorKernels.SPECIES;
import static org.sb2jvm.engine.VectorWarmUp.IDLE;

import jdk.incubator.vector.FloatVector;

/**
 * Multiplies five rows at once, two vectors of columns at a time, with the sums in registers.
 *
 * <p>The rows are first copied to places a constant distance apart. With a start for each row,
 * HotSpot runs out of integer registers, and the loop takes twice as long.
 */
final class VectorTiles {
  /** A sixth row would spill from the 16 registers of AVX2. */
  static final int ROWS = 5;

  /** The most inputs of a row that are copied and multiplied at a time. */
  static final int BLOCK = 576;

  /** The distance between the copies of two rows, which leaves room for a last whole vector. */
  static final int LINE = BLOCK + 16;

  /** After a tile that has too few zeros, so many tiles do not look for any. */
  private static final int BLIND_TILES = 3;

  /** Every row starts from the one array of biases. */
  private static final int[] BIAS_ORIGINS = new int[ROWS];

  private VectorTiles() {}

  /** Computes the first {@code count} of the chosen rows, apart from any relu. */
  static void multiply(
      Product product, float[] x, int[] chosen, int count, float[] out, Scratch scratch) {
    int end = (product.width + LANES - 1) & -LANES;
    // A row that ends inside a vector goes through scratch, or it would spill into the next.
    boolean direct = end == product.width;
    float[] sums = direct ? out : scratch.sums(ROWS * end);
    float[] values = scratch.values((ROWS + 1) * LINE);
    int[] listed = scratch.indices(BLOCK);
    // Where each row is written, and then where each is read.
    int[] places = scratch.places(2 * ROWS);
    int blind = 0;
    for (int first = 0; first < count; first += ROWS) {
      for (int i = 0; i < ROWS; i++) {
        // The last row repeats, to fill the last tile.
        int row = chosen[Math.min(first + i, count - 1)];
        places[i] = (direct ? row : i) * end;
        places[ROWS + i] = product.rows.starts[row];
      }
      for (int from = 0; from < product.depth; from += BLOCK) {
        int size = Math.min(BLOCK, product.depth - from);
        copyRows(product.rows, x, places, from, size, values);
        int needed = size;
        if (product.sparse && blind-- == 0) {
          needed = dropZeros(product, values, size, listed);
          blind = needed == size ? BLIND_TILES : 0;
        }
        int[] offsets = needed < size ? listed : product.everyOffset;
        multiplyBlock(product, from, offsets, needed, values, sums, places);
      }
      for (int i = 0; !direct && i < ROWS && first + i < count; i++) {
        product.store(sums, i * end, chosen[first + i], out);
      }
    }
  }

  private static void copyRows(
      Rows rows, float[] x, int[] places, int from, int size, float[] values) {
    int runEnd = from == 0 ? rows.runLength : rows.runLength - from % rows.runLength;
    for (int done = 0; done < size; done = runEnd, runEnd += rows.runLength) {
      copyRun(x, places, rows.offsets[from + done], values, done, Math.min(runEnd, size) - done);
    }
  }

  /** Copies a run of each row in whole vectors. The next run writes over any surplus. */
  static void copyRun(float[] x, int[] places, int offset, float[] values, int first, int count) {
    if (count == IDLE) {
      return;
    }
    for (int k = 0; k < count; k += LANES) {
      fromArray(SPECIES, x, places[ROWS] + offset + k).intoArray(values, first + k);
      fromArray(SPECIES, x, places[ROWS + 1] + offset + k).intoArray(values, first + k + LINE);
      fromArray(SPECIES, x, places[ROWS + 2] + offset + k).intoArray(values, first + k + 2 * LINE);
      fromArray(SPECIES, x, places[ROWS + 3] + offset + k).intoArray(values, first + k + 3 * LINE);
      fromArray(SPECIES, x, places[ROWS + 4] + offset + k).intoArray(values, first + k + 4 * LINE);
    }
  }

  /**
   * Removes the inputs that are zero in all rows, if that pays, and returns how many are left. If
   * it removed any, it lists where the weights of the others lie.
   */
  private static int dropZeros(Product product, float[] values, int count, int[] offsets) {
    addRows(values, count);
    int needed = 0;
    for (int k = 0; k < count; k++) {
      offsets[needed] = k;
      needed += Rows.isNonZero(values[ROWS * LINE + k]);
    }
    // Moving an input costs about as much as one turn of a tile's loop.
    int tiles = (product.width + 2 * LANES - 1) / (2 * LANES);
    if ((long) (count - needed) * tiles <= needed) {
      return count;
    }
    int stride = product.matrix.stride;
    for (int i = 0; i < needed; i++) {
      int k = offsets[i];
      offsets[i] = k * stride;
      values[i] = values[k];
      values[i + LINE] = values[k + LINE];
      values[i + 2 * LINE] = values[k + 2 * LINE];
      values[i + 3 * LINE] = values[k + 3 * LINE];
      values[i + 4 * LINE] = values[k + 4 * LINE];
    }
    return needed;
  }

  /** Puts the rows' totals after the rows. No input is negative, so only zeros add up to zero. */
  static void addRows(float[] x, int count) {
    if (count == IDLE) {
      return;
    }
    for (int k = 0; k < count; k += LANES) {
      FloatVector a = fromArray(SPECIES, x, k).add(fromArray(SPECIES, x, k + LINE));
      FloatVector b = fromArray(SPECIES, x, k + 2 * LINE).add(fromArray(SPECIES, x, k + 3 * LINE));
      a.add(b).add(fromArray(SPECIES, x, k + 4 * LINE)).intoArray(x, k + ROWS * LINE);
    }
  }

  private static void multiplyBlock(
      Product product, int from, int[] offsets, int count, float[] x, float[] sums, int[] targets) {
    Matrix matrix = product.matrix;
    float[] weights = matrix.rows[0];
    float[] initial = from == 0 ? product.bias : sums;
    int[] origins = from == 0 ? BIAS_ORIGINS : targets;
    for (int column = 0; column < product.width; column += 2 * LANES) {
      int start = from * matrix.stride + matrix.start(column);
      if (column + LANES < product.width) {
        int next = from * matrix.stride + matrix.start(column + LANES);
        tile(weights, start, next, offsets, count, x, initial, origins, sums, targets, column);
      } else {
        halfTile(weights, start, offsets, count, x, initial, origins, sums, targets, column);
      }
    }
  }

  /**
   * One flat loop, because JDK 17 keeps vectors that nested loops carry on the heap. Two vectors of
   * 16 lanes may lie in two panels, which start apart.
   */
  static void tile(
      float[] weights,
      int start,
      int nextStart,
      int[] offsets,
      int count,
      float[] x,
      float[] initial,
      int[] origins,
      float[] out,
      int[] targets,
      int column) {
    if (count == IDLE) {
      return;
    }
    FloatVector left0 = fromArray(SPECIES, initial, origins[0] + column);
    FloatVector right0 = fromArray(SPECIES, initial, origins[0] + column + LANES);
    FloatVector left1 = fromArray(SPECIES, initial, origins[1] + column);
    FloatVector right1 = fromArray(SPECIES, initial, origins[1] + column + LANES);
    FloatVector left2 = fromArray(SPECIES, initial, origins[2] + column);
    FloatVector right2 = fromArray(SPECIES, initial, origins[2] + column + LANES);
    FloatVector left3 = fromArray(SPECIES, initial, origins[3] + column);
    FloatVector right3 = fromArray(SPECIES, initial, origins[3] + column + LANES);
    FloatVector left4 = fromArray(SPECIES, initial, origins[4] + column);
    FloatVector right4 = fromArray(SPECIES, initial, origins[4] + column + LANES);
    for (int i = 0; i < count; i++) {
      int at = offsets[i] + start;
      FloatVector left = fromArray(SPECIES, weights, at);
      FloatVector right =
          fromArray(SPECIES, weights, LANES == 16 ? offsets[i] + nextStart : at + LANES);
      FloatVector value = broadcast(SPECIES, x[i]);
      left0 = value.fma(left, left0);
      right0 = value.fma(right, right0);
      value = broadcast(SPECIES, x[i + LINE]);
      left1 = value.fma(left, left1);
      right1 = value.fma(right, right1);
      value = broadcast(SPECIES, x[i + 2 * LINE]);
      left2 = value.fma(left, left2);
      right2 = value.fma(right, right2);
      value = broadcast(SPECIES, x[i + 3 * LINE]);
      left3 = value.fma(left, left3);
      right3 = value.fma(right, right3);
      value = broadcast(SPECIES, x[i + 4 * LINE]);
      left4 = value.fma(left, left4);
      right4 = value.fma(right, right4);
    }
    left0.intoArray(out, targets[0] + column);
    right0.intoArray(out, targets[0] + column + LANES);
    left1.intoArray(out, targets[1] + column);
    right1.intoArray(out, targets[1] + column + LANES);
    left2.intoArray(out, targets[2] + column);
    right2.intoArray(out, targets[2] + column + LANES);
    left3.intoArray(out, targets[3] + column);
    right3.intoArray(out, targets[3] + column + LANES);
    left4.intoArray(out, targets[4] + column);
    right4.intoArray(out, targets[4] + column + LANES);
  }

  /** The left half of a tile, for a layer that has no more columns. */
  static void halfTile(
      float[] weights,
      int start,
      int[] offsets,
      int count,
      float[] x,
      float[] initial,
      int[] origins,
      float[] out,
      int[] targets,
      int column) {
    if (count == IDLE) {
      return;
    }
    FloatVector left0 = fromArray(SPECIES, initial, origins[0] + column);
    FloatVector left1 = fromArray(SPECIES, initial, origins[1] + column);
    FloatVector left2 = fromArray(SPECIES, initial, origins[2] + column);
    FloatVector left3 = fromArray(SPECIES, initial, origins[3] + column);
    FloatVector left4 = fromArray(SPECIES, initial, origins[4] + column);
    for (int i = 0; i < count; i++) {
      int at = offsets[i] + start;
      FloatVector left = fromArray(SPECIES, weights, at);
      FloatVector value = broadcast(SPECIES, x[i]);
      left0 = value.fma(left, left0);
      value = broadcast(SPECIES, x[i + LINE]);
      left1 = value.fma(left, left1);
      value = broadcast(SPECIES, x[i + 2 * LINE]);
      left2 = value.fma(left, left2);
      value = broadcast(SPECIES, x[i + 3 * LINE]);
      left3 = value.fma(left, left3);
      value = broadcast(SPECIES, x[i + 4 * LINE]);
      left4 = value.fma(left, left4);
    }
    left0.intoArray(out, targets[0] + column);
    left1.intoArray(out, targets[1] + column);
    left2.intoArray(out, targets[2] + column);
    left3.intoArray(out, targets[3] + column);
    left4.intoArray(out, targets[4] + column);
  }
}
