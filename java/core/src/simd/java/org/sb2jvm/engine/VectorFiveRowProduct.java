package org.sb2jvm.engine;

import static jdk.incubator.vector.FloatVector.fromArray;
import static org.sb2jvm.engine.VectorKernels.LANES;
import static org.sb2jvm.engine.VectorKernels.SPECIES;
import static org.sb2jvm.engine.VectorWarmUp.NO_OP_LENGTH_MARKER;

import jdk.incubator.vector.FloatVector;

/**
 * Multiplies five rows of inputs, called a tile, by a weight matrix at once, so that they share
 * each load of the weights.
 *
 * <p>The rows are first copied to places a constant distance apart. With a start for each row,
 * HotSpot runs out of integer registers, and the loop takes twice as long.
 */
final class VectorFiveRowProduct {
  /**
   * This many rows are multiplied at once. A sixth row would not fit into the 16 registers of AVX2.
   */
  static final int ROWS_PER_TILE = 5;

  /** At most this many inputs of a layer's row are copied to scratch and multiplied at a time. */
  static final int MAX_INPUTS_PER_BLOCK = 576;

  /**
   * The scratch copies of two input rows lie this many floats apart, which leaves room to write a
   * last whole vector.
   */
  static final int SCRATCH_ROW_STRIDE = MAX_INPUTS_PER_BLOCK + 16;

  /**
   * This is true if {@link VectorTileLoops#computeFourOutputVectors} may run, which needs the
   * vectors and registers of AVX-512.
   */
  static final boolean FOUR_VECTORS_SPAN_WEIGHT_PANEL = 4 * LANES == WeightMatrix.COLUMNS_PER_PANEL;

  /**
   * After a tile of five rows with too few zero inputs to be worth skipping, the search for zeros
   * is left out this many times.
   */
  private static final int TILES_BEFORE_NEXT_ZERO_SEARCH = 7;

  /**
   * These offsets are all 0, because every row's sums start from the beginning of the same array of
   * biases.
   */
  private static final int[] BIAS_OFFSET_OF_EACH_ROW = new int[ROWS_PER_TILE];

  private VectorFiveRowProduct() {}

  /**
   * Computes the rows of a matrix product whose indices are the first {@code count} entries of
   * {@code chosen}, five at a time.
   */
  static void multiply(
      MatrixProduct product,
      float[] x,
      int[] chosen,
      int count,
      float[] out,
      ScratchArrays scratch) {
    int end = (product.width + LANES - 1) & -LANES;
    // If the output width is no multiple of the vector length, results go through a scratch array.
    // Otherwise a row's last vector would overwrite the next row.
    boolean direct = end == product.width;
    float[] sums = direct ? out : scratch.sumArray(ROWS_PER_TILE * end);
    float[] values = scratch.valueArray(ROWS_PER_TILE * SCRATCH_ROW_STRIDE);
    float[] totals = scratch.separateArrays(1, MAX_INPUTS_PER_BLOCK)[0];
    int[] listed = scratch.indexArray(MAX_INPUTS_PER_BLOCK);
    // The first five entries of the array of places say where each row's results go, and the next
    // five say where its inputs start.
    int[] places = scratch.positionArray(2 * ROWS_PER_TILE);
    int tilesUntilSearch = 0;
    for (int first = 0; first < count; first += ROWS_PER_TILE) {
      for (int i = 0; i < ROWS_PER_TILE; i++) {
        // If fewer than five rows remain, the last row is repeated to fill the tile.
        int row = chosen[Math.min(first + i, count - 1)];
        places[i] = (direct ? row : i) * end;
        places[ROWS_PER_TILE + i] = product.rows.starts[row];
      }
      for (int from = 0; from < product.depth; from += MAX_INPUTS_PER_BLOCK) {
        int size = Math.min(MAX_INPUTS_PER_BLOCK, product.depth - from);
        copyRowsOfTile(product.rows, x, places, from, size, values);
        int needed = size;
        if (product.sparse && tilesUntilSearch-- == 0) {
          sumFiveRows(values, size, totals);
          needed = RowLayout.listNonZeroIndices(totals, size, listed);
          tilesUntilSearch =
              isSkippingZerosFaster(size, needed, end / LANES) ? 0 : TILES_BEFORE_NEXT_ZERO_SEARCH;
        }
        multiplyBlockOfInputs(
            product, from, needed < size ? listed : null, needed, values, sums, places);
      }
      for (int i = 0; i < ROWS_PER_TILE && first + i < count; i++) {
        if (product.relu) {
          VectorKernels.relu(sums, places[i], end);
        }
        if (!direct) {
          product.storeRowResults(sums, places[i], chosen[first + i], out);
        }
      }
    }
  }

  /**
   * Returns whether skipping a layer's zero inputs saves more time than finding them costs. Costs
   * are in eighths of one input's work on one vector: an input read through an index list costs 9,
   * and testing an input for zero costs 6.
   */
  private static boolean isSkippingZerosFaster(int size, int needed, int vectors) {
    return (8L * size - 9L * needed) * vectors > 6L * size;
  }

  private static void copyRowsOfTile(
      RowLayout rows, float[] x, int[] places, int from, int size, float[] values) {
    int runEnd = from == 0 ? rows.runLength : rows.runLength - from % rows.runLength;
    for (int done = 0; done < size; done = runEnd, runEnd += rows.runLength) {
      copyContiguousRunOfEachRow(
          x, places, rows.offsets[from + done], values, done, Math.min(runEnd, size) - done);
    }
  }

  /**
   * Copies a contiguous run of each of five input rows to scratch, in whole vectors. The next run
   * overwrites any numbers copied past this run's end.
   */
  static void copyContiguousRunOfEachRow(
      float[] x, int[] places, int offset, float[] values, int first, int count) {
    if (count == NO_OP_LENGTH_MARKER) {
      return;
    }
    for (int k = 0; k < count; k += LANES) {
      fromArray(SPECIES, x, places[ROWS_PER_TILE] + offset + k).intoArray(values, first + k);
      fromArray(SPECIES, x, places[ROWS_PER_TILE + 1] + offset + k)
          .intoArray(values, first + k + SCRATCH_ROW_STRIDE);
      fromArray(SPECIES, x, places[ROWS_PER_TILE + 2] + offset + k)
          .intoArray(values, first + k + 2 * SCRATCH_ROW_STRIDE);
      fromArray(SPECIES, x, places[ROWS_PER_TILE + 3] + offset + k)
          .intoArray(values, first + k + 3 * SCRATCH_ROW_STRIDE);
      fromArray(SPECIES, x, places[ROWS_PER_TILE + 4] + offset + k)
          .intoArray(values, first + k + 4 * SCRATCH_ROW_STRIDE);
    }
  }

  /**
   * Adds up five input rows, to find the inputs that are zero in all of them. That works because
   * zeros are skipped only in layers whose inputs are never negative.
   */
  static void sumFiveRows(float[] x, int count, float[] totals) {
    if (count == NO_OP_LENGTH_MARKER) {
      return;
    }
    for (int k = 0; k < count; k += LANES) {
      FloatVector a = fromArray(SPECIES, x, k).add(fromArray(SPECIES, x, k + SCRATCH_ROW_STRIDE));
      FloatVector b =
          fromArray(SPECIES, x, k + 2 * SCRATCH_ROW_STRIDE)
              .add(fromArray(SPECIES, x, k + 3 * SCRATCH_ROW_STRIDE));
      a.add(b).add(fromArray(SPECIES, x, k + 4 * SCRATCH_ROW_STRIDE)).intoArray(totals, k);
    }
  }

  private static void multiplyBlockOfInputs(
      MatrixProduct product,
      int from,
      int[] inputs,
      int count,
      float[] x,
      float[] sums,
      int[] targets) {
    WeightMatrix matrix = product.matrix;
    float[] weights = matrix.rows[0];
    float[] initial = from == 0 ? product.bias : sums;
    int[] origins = from == 0 ? BIAS_OFFSET_OF_EACH_ROW : targets;
    int column = 0;
    while (column < product.width) {
      int stride = matrix.panelStride(column);
      int start = from * stride + matrix.columnOffset(column);
      int left = product.width - column;
      if (FOUR_VECTORS_SPAN_WEIGHT_PANEL && left > 3 * LANES) {
        VectorTileLoops.computeFourOutputVectors(
            weights, start, inputs, count, x, initial, origins, sums, targets, column);
        column += 4 * LANES;
      } else if (left > LANES) {
        VectorTileLoops.computeTwoOutputVectors(
            weights, start, stride, inputs, count, x, initial, origins, sums, targets, column);
        column += 2 * LANES;
      } else {
        VectorTileLoops.computeOneOutputVector(
            weights, start, stride, inputs, count, x, initial, origins, sums, targets, column);
        column += LANES;
      }
    }
  }
}
