package org.sb2jvm.engine;

/**
 * Turns a convolution with few channels into a wider product, for kernels whose loops run along the
 * width.
 *
 * <p>The window is divided into {@linkplain Window#cells cells}. Each cell of the image is one row
 * of the product, and is multiplied by the weights of all the window's cells, side by side. A
 * result is then the sum of one part from each cell that its window covers.
 */
final class ConvolutionCells {
  /** One cell down and one across leave the window undivided. */
  static final int[] WHOLE = {1, 1};

  private static final int MAX_CELLS = 25;

  /** The product may give at most this many partial results, so that they stay in the L2 cache. */
  private static final int MAX_PARTS = 1 << 17;

  private ConvolutionCells() {}

  /** Returns the count of cells down and across, or {@link #WHOLE} if cells would not pay. */
  static int[] divide(Budget budget, Window window, int images, int channels) {
    int[] cells = window.cells();
    Window cell = window.cell(cells);
    double count = (double) cells[0] * cells[1];
    double rows = (double) cell.places[0] * cell.places[1];
    // Cells at the image's edges give some partial results that no window needs.
    boolean wasteful = rows > 2.0 * window.places[0] * window.places[1];
    boolean large = count > MAX_CELLS || images * rows * count * channels > MAX_PARTS;
    return wasteful || large || !budget.allows(MAX_PARTS) ? WHOLE : cells;
  }

  /**
   * Arranges ONNX's filters as a matrix. It has a row for each number of a cell, with the channels
   * first if {@code planar}, and a column for each cell and filter.
   */
  static Tensor filters(Schedule schedule, Tensor kernel, int[] cells, boolean planar) {
    int[] shape = kernel.shape;
    Tensor divided =
        kernel.reshape(
            shape[0], shape[1], cells[0], shape[2] / cells[0], cells[1], shape[3] / cells[1]);
    int[] order = planar ? new int[] {1, 3, 5, 2, 4, 0} : new int[] {3, 5, 1, 2, 4, 0};
    int width = cells[0] * cells[1] * shape[0];
    return Views.transpose(schedule, divided, order).reshape(kernel.size / width, width);
  }

  /** Adds up the parts, which are an NHWC image of cells, to the NHWC result. */
  static Tensor sum(Schedule schedule, Tensor parts, int[] cells) {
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
        Tensor part = Views.slice(schedule, parts, 3, first, first + channels);
        part = Views.slice(schedule, part, 1, down, down + height);
        part = Views.slice(schedule, part, 2, across, across + width);
        sum = sum == null ? part : Binary.add(schedule, sum, part);
      }
    }
    return sum;
  }
}
