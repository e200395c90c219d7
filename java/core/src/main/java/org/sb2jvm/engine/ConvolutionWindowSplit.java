package org.sb2jvm.engine;

/**
 * Rewrites a convolution with few output channels as a wider matrix product, for inner loops that
 * run along the output columns.
 *
 * <p>The window is divided into blocks one stride long, called {@linkplain
 * SlidingWindow#strideSizedCellsPerAxis cells}. Each cell of the image is one row of the product,
 * and is multiplied by the weights of all the window's cells, side by side. An output is then the
 * sum of one partial result from each cell that its window covers.
 */
final class ConvolutionWindowSplit {
  /** These cell counts, one down and one across, leave a convolution's window undivided. */
  static final int[] UNSPLIT_WINDOW_CELL_COUNTS = {1, 1};

  private static final int MAX_CELLS_PER_WINDOW = 25;

  /**
   * A convolution whose window is split may give at most this many partial results, so that they
   * stay in the L2 cache.
   */
  private static final int MAX_PARTIAL_RESULTS = 1 << 17;

  private ConvolutionWindowSplit() {}

  /**
   * Returns into how many cells to split a convolution's window, down and across, or {@link
   * #UNSPLIT_WINDOW_CELL_COUNTS} if splitting would not be faster.
   */
  static int[] chooseCellCounts(Budget budget, SlidingWindow window, int images, int channels) {
    int[] cells = window.strideSizedCellsPerAxis();
    SlidingWindow cell = window.windowOfOneSplitCell(cells);
    double count = (double) cells[0] * cells[1];
    double rows = (double) cell.places[0] * cell.places[1];
    // Splitting a convolution's window wastes work at the image's edges, where some partial results
    // belong to no output.
    boolean wasteful = rows > 2.0 * window.places[0] * window.places[1];
    boolean large =
        count > MAX_CELLS_PER_WINDOW || images * rows * count * channels > MAX_PARTIAL_RESULTS;
    return wasteful || large || !budget.hasRoomForNumbers(MAX_PARTIAL_RESULTS)
        ? UNSPLIT_WINDOW_CELL_COUNTS
        : cells;
  }

  /**
   * Arranges a convolution's filters as the weight matrix for a window that is split into cells. It
   * has a row for each input number of a cell, with the channels first if {@code planar}, and a
   * column for each cell and filter.
   */
  static Tensor filtersAsMatrix(PlanBuilder builder, Tensor kernel, int[] cells, boolean planar) {
    int[] shape = kernel.shape;
    Tensor divided =
        kernel.reshape(
            shape[0], shape[1], cells[0], shape[2] / cells[0], cells[1], shape[3] / cells[1]);
    int[] order = planar ? new int[] {1, 3, 5, 2, 4, 0} : new int[] {3, 5, 1, 2, 4, 0};
    int width = cells[0] * cells[1] * shape[0];
    return TensorViews.transpose(builder, divided, order).reshape(kernel.size / width, width);
  }

  /**
   * Adds up the partial results of a convolution whose window was split into cells, and returns the
   * convolution's output. Both tensors are NHWC.
   */
  static Tensor sumPartialResults(PlanBuilder builder, Tensor parts, int[] cells) {
    int height = parts.shape[1] - cells[0] + 1;
    int width = parts.shape[2] - cells[1] + 1;
    int channels = parts.shape[3] / (cells[0] * cells[1]);
    if (channels == parts.shape[3]) {
      return parts;
    }
    Tensor sum = null;
    for (int down = 0; down < cells[0]; down++) {
      for (int across = 0; across < cells[1]; across++) {
        int first = (down * cells[1] + across) * channels;
        Tensor part = TensorViews.slice(builder, parts, 3, first, first + channels);
        part = TensorViews.slice(builder, part, 1, down, down + height);
        part = TensorViews.slice(builder, part, 2, across, across + width);
        sum = sum == null ? part : BinaryOperatorStep.planAdd(builder, sum, part);
      }
    }
    return sum;
  }
}
