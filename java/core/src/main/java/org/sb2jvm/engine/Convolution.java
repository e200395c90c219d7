package org.sb2jvm.engine;

import java.util.Arrays;
import java.util.List;

/**
 * Plans ONNX's Conv as a matrix product whose rows are the image's patches. The result keeps the
 * memory order in which the product gives it, usually channels last, until an operator needs
 * another.
 */
final class Convolution {
  /**
   * A convolution with fewer multiplications than this is computed afresh, since comparing its
   * image with the previous one to reuse results would not pay.
   */
  private static final int MIN_MULTIPLY_ADDS_FOR_IMAGE_CACHE = 1 << 17;

  private final PlanBuilder builder;
  private final String kernelName;
  private final SlidingWindow window;
  private final boolean singleRow;

  /**
   * This counts the padding zeros that planning has put around the image, since they count towards
   * the graph's memory limit.
   */
  private long padding;

  private Convolution(GraphPlanner planner, OnnxNode node, SlidingWindow window) {
    this.builder = planner.builder;
    this.kernelName = node.inputs.get(1);
    this.window = window;
    this.singleRow = planner.rows == 1;
  }

  static Tensor planConv(GraphPlanner planner, OnnxNode node) {
    node.requireInputCountAndKnownAttributes(
        2, 3, "auto_pad", "dilations", "group", "kernel_shape", "pads", "strides");
    PlanBuilder builder = planner.builder;
    Tensor image = planner.floatInput(node, 0).requireRank(4);
    Tensor kernel = planner.floatInput(node, 1).requireRank(4);
    builder.requireConstant(kernel);
    Tensor bias = node.hasInput(2) ? planner.floatInput(node, 2) : builder.knownZeros(1);
    SlidingWindow window = new SlidingWindow(node, image, kernel.shape[2], kernel.shape[3]);
    int groups = node.intAttribute("group", 1);
    if ((long) kernel.shape[1] * groups != image.shape[1]
        || kernel.shape[0] % groups != 0
        || !Arrays.equals(window.size, Arrays.copyOfRange(kernel.shape, 2, 4))) {
      throw Shapes.shapeMismatchError(image.shape, kernel.shape);
    }
    Convolution convolution = new Convolution(planner, node, window);
    Tensor biases = TensorViews.broadcastTo(builder, bias, kernel.shape[0]);
    Tensor[] parts = new Tensor[groups];
    for (int group = 0; group < groups; group++) {
      parts[group] = convolution.planGroupConvolution(image, kernel, biases, group, groups);
    }
    Tensor result = TensorViews.transpose(builder, CopyStep.concat(builder, 3, parts), 0, 3, 1, 2);
    builder.budget.chargeNumbersReadOrWritten(convolution.padding);
    return result;
  }

  private Tensor sliceForChannelGroup(Tensor whole, int axis, int group, int groups) {
    int each = whole.shape[axis] / groups;
    return groups == 1
        ? whole
        : TensorViews.slice(builder, whole, axis, group * each, (group + 1) * each);
  }

  /**
   * Plans one group of a grouped convolution. It takes an NCHW image, and returns that group's
   * output channels as NHWC.
   */
  private Tensor planGroupConvolution(
      Tensor whole, Tensor kernel, Tensor biases, int group, int groups) {
    Tensor image = sliceForChannelGroup(whole, 1, group, groups);
    int patchCount = Shapes.elementCount(image.shape[0], window.places[0], window.places[1]);
    int channels = kernel.shape[0] / groups;
    int depth = kernel.size / kernel.shape[0];
    if (window.strides[0] == 1 && window.strides[1] == 1) {
      builder.budget.chargeMatrixProductOperations(patchCount, (long) depth * channels);
    } else {
      builder.budget.chargeOperations(patchCount, (long) depth * channels);
    }
    boolean sparse = builder.isSparse(image);
    // With a stride of 1, neighbouring patches start at neighbouring numbers, so a loop across the
    // patches reads contiguous memory.
    boolean byColumn =
        window.strides[1] == 1
            && builder.kernels.prefersColumnMajor(patchCount, depth, channels, sparse);
    boolean byCell =
        !byColumn && builder.kernels.prefersMoreOutputColumns(patchCount, depth, channels, sparse);
    int[] cells =
        byCell
            ? ConvolutionWindowSplit.chooseCellCounts(
                builder.budget, window, image.shape[0], channels)
            : ConvolutionWindowSplit.UNSPLIT_WINDOW_CELL_COUNTS;
    SlidingWindow cell = window.windowOfOneSplitCell(cells);
    int[] places = {image.shape[0], cell.places[0], cell.places[1]};
    int width = cells[0] * cells[1] * channels;

    boolean planar = byColumn || image.positions == null && Arrays.equals(window.pads, new int[4]);
    int[] order = planar ? new int[] {0, 1, 2, 3} : new int[] {0, 2, 3, 1};
    int down = planar ? 2 : 1;
    int across = down + 1;
    Tensor source = TensorViews.transpose(builder, image, order);
    source = padWithZeros(source, across, window.pads[1], window.pads[3]);
    source =
        CopyStep.toRowMajor(builder, padWithZeros(source, down, window.pads[0], window.pads[2]));
    padding += source.size - image.size;
    builder.budget.requireRoomForNumbers(padding);

    int[] strides = Shapes.rowMajorStrides(source.shape);
    int[] steps = {
      strides[0], strides[down] * window.strides[0], strides[across] * window.strides[1]
    };
    strides[down] *= window.dilations[0];
    strides[across] *= window.dilations[1];
    int[] patch =
        planar
            ? new int[] {image.shape[1], cell.size[0], cell.size[1]}
            : new int[] {cell.size[0], cell.size[1], image.shape[1]};
    int[] starts = TensorViews.stridedOffsets(builder, places, steps, 0);
    RowLayout rows = patchLayout(starts, patch, Arrays.copyOfRange(strides, 1, 4));

    boolean inPanels = builder.kernels.needsWeightsInPanels();
    List<?> key = Arrays.asList(kernelName, inPanels, group, groups, planar, cells[0], cells[1]);
    WeightMatrix matrix = builder.weights.matrices.get(key);
    if (matrix == null) {
      Tensor filters =
          ConvolutionWindowSplit.filtersAsMatrix(
              builder, sliceForChannelGroup(kernel, 0, group, groups), cells, planar);
      int[] inputs = Shapes.indicesBelow(filters.shape[0]);
      matrix = new WeightMatrix(filters, builder.constantBuffer(kernel), inputs, inPanels);
      builder.weights.matrices.put(key, matrix);
    }
    PatchCoverage reused = null;
    if (tryReserveImageCache(source, rows, width)) {
      int pixelLength = planar ? 1 : image.shape[1];
      reused =
          new PatchCoverage(
              cell, source.size, source.shape[down], source.shape[across], pixelLength);
    }
    // When the window is split into cells, each output is a sum over several cells, so only the
    // first cell adds the bias.
    Tensor bias =
        padWithZeros(sliceForChannelGroup(biases, 0, group, groups), 0, 0, width - channels);
    Tensor parts = MatrixProduct.planProduct(builder, source, rows, matrix, bias, byColumn, reused);
    return ConvolutionWindowSplit.sumPartialResults(
        builder, parts.reshape(Shapes.replaceDimensions(places, 3, 3, width)), cells);
  }

  /**
   * Returns whether a convolution should cache its image and results, so that the next call
   * recomputes only the changed patches. If so, it reserves the memory.
   */
  private boolean tryReserveImageCache(Tensor source, RowLayout rows, int width) {
    long results = (long) rows.rowCount() * width;
    return singleRow
        && source.shape[0] == 1
        && rows.rowCount() > 1
        && !builder.isConstant(source)
        && results * rows.offsets.length >= MIN_MULTIPLY_ADDS_FOR_IMAGE_CACHE
        && builder.tryReserveCacheMemory(source.size + results);
  }

  /**
   * Describes where each patch of the image lies in the buffer. A patch's last dimensions are
   * joined into one run as far as they are contiguous.
   */
  private RowLayout patchLayout(int[] starts, int[] shape, int[] strides) {
    int runLength = 1;
    int rank = shape.length;
    while (rank > 0 && (strides[rank - 1] == runLength || shape[rank - 1] == 1)) {
      runLength *= shape[--rank];
    }
    return new RowLayout(
        starts,
        TensorViews.stridedOffsets(builder, Arrays.copyOf(shape, rank), strides, 0),
        runLength);
  }

  private Tensor padWithZeros(Tensor image, int axis, int before, int after) {
    Tensor[] parts = new Tensor[3];
    int count = 0;
    if (before > 0) {
      parts[count++] = builder.knownZeros(Shapes.withDimension(image.shape, axis, before));
    }
    parts[count++] = image;
    if (after > 0) {
      parts[count++] = builder.knownZeros(Shapes.withDimension(image.shape, axis, after));
    }
    return CopyStep.concat(builder, axis, Arrays.copyOf(parts, count));
  }
}
