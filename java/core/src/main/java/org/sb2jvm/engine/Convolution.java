package org.sb2jvm.engine;

import java.util.Arrays;
import java.util.List;

/**
 * Plans Conv as a product whose rows are the image's patches. An image keeps the order in which the
 * product gives it, usually channels last, until an operator needs another.
 */
final class Convolution {
  /**
   * A convolution with fewer multiplications than this is not worth comparing its image with the
   * last one.
   */
  private static final int LEAST_REUSED_WORK = 1 << 17;

  private final Schedule schedule;
  private final String kernelName;
  private final Window window;
  private final boolean singleRow;

  /** This counts the zeros that planning has put around the image, for the budget. */
  private long padding;

  private Convolution(Planner planner, Node node, Window window) {
    this.schedule = planner.schedule;
    this.kernelName = node.inputs.get(1);
    this.window = window;
    this.singleRow = planner.rows == 1;
  }

  static Tensor plan(Planner planner, Node node) {
    node.expect(2, 3, "auto_pad", "dilations", "group", "kernel_shape", "pads", "strides");
    Schedule schedule = planner.schedule;
    Tensor image = planner.input(node, 0).ofRank(4);
    Tensor kernel = planner.input(node, 1).ofRank(4);
    schedule.requireConstant(kernel);
    Tensor bias = node.has(2) ? planner.input(node, 2) : schedule.absent(1);
    Window window = new Window(node, image, kernel.shape[2], kernel.shape[3]);
    int groups = node.integer("group", 1);
    if ((long) kernel.shape[1] * groups != image.shape[1]
        || kernel.shape[0] % groups != 0
        || !Arrays.equals(window.size, Arrays.copyOfRange(kernel.shape, 2, 4))) {
      throw Shapes.mismatch(image.shape, kernel.shape);
    }
    Convolution convolution = new Convolution(planner, node, window);
    Tensor biases = Views.expand(schedule, bias, kernel.shape[0]);
    Tensor[] parts = new Tensor[groups];
    for (int group = 0; group < groups; group++) {
      parts[group] = convolution.convolve(image, kernel, biases, group, groups);
    }
    Tensor result = Views.transpose(schedule, Copy.concat(schedule, 3, parts), 0, 3, 1, 2);
    schedule.budget.count(convolution.padding);
    return result;
  }

  private Tensor share(Tensor whole, int axis, int group, int groups) {
    int each = whole.shape[axis] / groups;
    return groups == 1
        ? whole
        : Views.slice(schedule, whole, axis, group * each, (group + 1) * each);
  }

  /** Takes an NCHW image, and gives one group's channels of the result as NHWC. */
  private Tensor convolve(Tensor whole, Tensor kernel, Tensor biases, int group, int groups) {
    Tensor image = share(whole, 1, group, groups);
    int patchCount = Shapes.size(image.shape[0], window.places[0], window.places[1]);
    int channels = kernel.shape[0] / groups;
    int depth = kernel.size / kernel.shape[0];
    if (window.strides[0] == 1 && window.strides[1] == 1) {
      schedule.budget.spendOnProduct(patchCount, (long) depth * channels);
    } else {
      schedule.budget.spend(patchCount, (long) depth * channels);
    }
    boolean sparse = schedule.isSparse(image);
    // With a stride of 1, neighbouring patches start at neighbouring numbers, so a loop across the
    // patches reads contiguous memory.
    boolean byColumn =
        window.strides[1] == 1
            && schedule.kernels.prefersColumns(patchCount, depth, channels, sparse);
    boolean byCell =
        !byColumn && schedule.kernels.prefersWider(patchCount, depth, channels, sparse);
    int[] cells =
        byCell
            ? ConvolutionCells.divide(schedule.budget, window, image.shape[0], channels)
            : ConvolutionCells.WHOLE;
    Window cell = window.cell(cells);
    int[] places = {image.shape[0], cell.places[0], cell.places[1]};
    int width = cells[0] * cells[1] * channels;

    boolean planar = byColumn || image.positions == null && Arrays.equals(window.pads, new int[4]);
    int[] order = planar ? new int[] {0, 1, 2, 3} : new int[] {0, 2, 3, 1};
    int down = planar ? 2 : 1;
    int across = down + 1;
    Tensor source = Views.transpose(schedule, image, order);
    source = pad(source, across, window.pads[1], window.pads[3]);
    source = Copy.inOrder(schedule, pad(source, down, window.pads[0], window.pads[2]));
    padding += source.size - image.size;
    schedule.budget.expect(padding);

    int[] strides = Shapes.strides(source.shape);
    int[] steps = {
      strides[0], strides[down] * window.strides[0], strides[across] * window.strides[1]
    };
    strides[down] *= window.dilations[0];
    strides[across] *= window.dilations[1];
    int[] patch =
        planar
            ? new int[] {image.shape[1], cell.size[0], cell.size[1]}
            : new int[] {cell.size[0], cell.size[1], image.shape[1]};
    int[] starts = Views.offsets(schedule, places, steps, 0);
    RowLayout rows = patches(starts, patch, Arrays.copyOfRange(strides, 1, 4));

    boolean inPanels = schedule.kernels.readsPanels();
    List<?> key = Arrays.asList(kernelName, inPanels, group, groups, planar, cells[0], cells[1]);
    Matrix matrix = schedule.weights.matrices.get(key);
    if (matrix == null) {
      Tensor filters =
          ConvolutionCells.filters(schedule, share(kernel, 0, group, groups), cells, planar);
      int[] inputs = Shapes.range(filters.shape[0]);
      matrix = new Matrix(filters, schedule.buffer(kernel), inputs, inPanels);
      schedule.weights.matrices.put(key, matrix);
    }
    PatchCoverage reused = null;
    if (reuses(source, rows, width)) {
      int pixelLength = planar ? 1 : image.shape[1];
      reused =
          new PatchCoverage(
              cell, source.size, source.shape[down], source.shape[across], pixelLength);
    }
    // A result is the sum over several cells, so only the first cell adds the bias.
    Tensor bias = pad(share(biases, 0, group, groups), 0, 0, width - channels);
    Tensor parts = Product.plan(schedule, source, rows, matrix, bias, byColumn, reused);
    return ConvolutionCells.sum(schedule, parts.reshape(Shapes.splice(places, 3, 3, width)), cells);
  }

  /** Tells whether to keep the image and the results, so that the next call can reuse them. */
  private boolean reuses(Tensor source, RowLayout rows, int width) {
    long results = (long) rows.count() * width;
    return singleRow
        && source.shape[0] == 1
        && rows.count() > 1
        && !schedule.isConstant(source)
        && results * rows.offsets.length >= LEAST_REUSED_WORK
        && schedule.mayRemember(source.size + results);
  }

  /**
   * Describes where each patch lies in the buffer. A patch's last dimensions are joined into one
   * run as far as they are contiguous.
   */
  private RowLayout patches(int[] starts, int[] shape, int[] strides) {
    int runLength = 1;
    int rank = shape.length;
    while (rank > 0 && (strides[rank - 1] == runLength || shape[rank - 1] == 1)) {
      runLength *= shape[--rank];
    }
    return new RowLayout(
        starts, Views.offsets(schedule, Arrays.copyOf(shape, rank), strides, 0), runLength);
  }

  private Tensor pad(Tensor image, int axis, int before, int after) {
    Tensor[] parts = new Tensor[3];
    int count = 0;
    if (before > 0) {
      parts[count++] = schedule.absent(Shapes.with(image.shape, axis, before));
    }
    parts[count++] = image;
    if (after > 0) {
      parts[count++] = schedule.absent(Shapes.with(image.shape, axis, after));
    }
    return Copy.concat(schedule, axis, Arrays.copyOf(parts, count));
  }
}
