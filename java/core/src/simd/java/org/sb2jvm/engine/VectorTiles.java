package org.sb2jvm.engine;

import static jdk.incubator.vector.FloatVector.fromArray;
import static org.sb2jvm.engine.VectorKernels.LANES;
import static org.sb2jvm.engine.VectorKernels.SPECIES;
import static org.sb2jvm.engine.VectorWarmUp.EMPTY_CALL;

import jdk.incubator.vector.FloatVector;

/**
 * Multiplies five rows at once, so that they share each load of the weights.
 *
 * <p>The rows are first copied to places a constant distance apart. With a start for each row,
 * HotSpot runs out of integer registers, and the loop takes twice as long.
 */
final class VectorTiles {
  /** A tile has this many rows. A sixth row would spill from the 16 registers of AVX2. */
  static final int ROWS = 5;

  /** At most this many inputs of a row are copied and multiplied at a time. */
  static final int BLOCK = 576;

  /** The copies of two rows lie this far apart, which leaves room for a last whole vector. */
  static final int LINE = BLOCK + 16;

  /**
   * This is true if {@link VectorTileLoops#four} may run, which needs the vectors and registers of
   * AVX-512.
   */
  static final boolean WHOLE_PANELS = 4 * LANES == Matrix.PANEL;

  /**
   * After a tile with too few zero inputs to be worth skipping, this many tiles do not look for
   * zeros.
   */
  private static final int TILES_WITHOUT_SEARCH = 7;

  /** Every row's sums start from the same array of biases, at offset 0. */
  private static final int[] BIAS_ORIGINS = new int[ROWS];

  private VectorTiles() {}

  /** Computes the first {@code count} of the chosen rows. */
  static void multiply(
      Product product, float[] x, int[] chosen, int count, float[] out, Scratch scratch) {
    int end = (product.width + LANES - 1) & -LANES;
    // A row that ends inside a vector goes through scratch, or it would spill into the next.
    boolean direct = end == product.width;
    float[] sums = direct ? out : scratch.sums(ROWS * end);
    float[] values = scratch.values(ROWS * LINE);
    float[] totals = scratch.lines(1, BLOCK)[0];
    int[] listed = scratch.indices(BLOCK);
    // The first five entries say where each row's results go, and the next five where its inputs
    // start.
    int[] places = scratch.places(2 * ROWS);
    int tilesUntilSearch = 0;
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
        if (product.sparse && tilesUntilSearch-- == 0) {
          addRows(values, size, totals);
          needed = RowLayout.listNonZero(totals, size, listed);
          tilesUntilSearch = listingPays(size, needed, end / LANES) ? 0 : TILES_WITHOUT_SEARCH;
        }
        multiplyBlock(product, from, needed < size ? listed : null, needed, values, sums, places);
      }
      for (int i = 0; i < ROWS && first + i < count; i++) {
        if (product.relu) {
          VectorKernels.relu(sums, places[i], end);
        }
        if (!direct) {
          product.store(sums, places[i], chosen[first + i], out);
        }
      }
    }
  }

  /**
   * Tells whether skipping the zero inputs saves more than finding them costs. Costs are in eighths
   * of one input's work on one vector: a listed input costs 9, and testing an input for zero costs
   * 6.
   */
  private static boolean listingPays(int size, int needed, int vectors) {
    return (8L * size - 9L * needed) * vectors > 6L * size;
  }

  private static void copyRows(
      RowLayout rows, float[] x, int[] places, int from, int size, float[] values) {
    int runEnd = from == 0 ? rows.runLength : rows.runLength - from % rows.runLength;
    for (int done = 0; done < size; done = runEnd, runEnd += rows.runLength) {
      copyRun(x, places, rows.offsets[from + done], values, done, Math.min(runEnd, size) - done);
    }
  }

  /** Copies a run of each row in whole vectors. The next run writes over any surplus. */
  static void copyRun(float[] x, int[] places, int offset, float[] values, int first, int count) {
    if (count == EMPTY_CALL) {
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
   * Adds up the five rows, to find the inputs that are zero in all of them. That works because no
   * input of a sparse product is negative.
   */
  static void addRows(float[] x, int count, float[] totals) {
    if (count == EMPTY_CALL) {
      return;
    }
    for (int k = 0; k < count; k += LANES) {
      FloatVector a = fromArray(SPECIES, x, k).add(fromArray(SPECIES, x, k + LINE));
      FloatVector b = fromArray(SPECIES, x, k + 2 * LINE).add(fromArray(SPECIES, x, k + 3 * LINE));
      a.add(b).add(fromArray(SPECIES, x, k + 4 * LINE)).intoArray(totals, k);
    }
  }

  private static void multiplyBlock(
      Product product, int from, int[] inputs, int count, float[] x, float[] sums, int[] targets) {
    Matrix matrix = product.matrix;
    float[] weights = matrix.rows[0];
    float[] initial = from == 0 ? product.bias : sums;
    int[] origins = from == 0 ? BIAS_ORIGINS : targets;
    int column = 0;
    while (column < product.width) {
      int stride = matrix.stride(column);
      int start = from * stride + matrix.start(column);
      int left = product.width - column;
      if (WHOLE_PANELS && left > 3 * LANES) {
        VectorTileLoops.four(
            weights, start, inputs, count, x, initial, origins, sums, targets, column);
        column += 4 * LANES;
      } else if (left > LANES) {
        VectorTileLoops.two(
            weights, start, stride, inputs, count, x, initial, origins, sums, targets, column);
        column += 2 * LANES;
      } else {
        VectorTileLoops.one(
            weights, start, stride, inputs, count, x, initial, origins, sums, targets, column);
        column += LANES;
      }
    }
  }
}
