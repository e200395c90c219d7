package org.sb2jvm.engine;

/**
 * Describes how a convolution or pool slides over an NCHW image. Axis 0 is down and axis 1 is
 * across.
 */
final class SlidingWindow {
  final int[] size;
  final int[] strides;
  final int[] dilations;

  /** This is the image's padding, listed as top, left, bottom and right. */
  final int[] pads;

  /**
   * The sliding window takes this many positions along each axis, which are the output's height and
   * width.
   */
  final int[] places = new int[2];

  SlidingWindow(OnnxNode node, Tensor image, int... size) {
    node.requireDefaultAttribute("auto_pad", "NOTSET");
    this.size = checkedAttribute(node, "kernel_shape", 1, size);
    this.strides = checkedAttribute(node, "strides", 1, 1, 1);
    this.dilations = checkedAttribute(node, "dilations", 1, 1, 1);
    this.pads = checkedAttribute(node, "pads", 0, 0, 0, 0, 0);
    for (int axis = 0; axis < 2; axis++) {
      long padded = (long) image.shape[2 + axis] + pads[axis] + pads[2 + axis];
      long reach = (long) (this.size[axis] - 1) * dilations[axis] + 1;
      if (reach > padded) {
        throw Shapes.shapeMismatchError(image.shape, this.size);
      }
      places[axis] = (int) ((padded - reach) / strides[axis] + 1);
    }
  }

  private SlidingWindow(int pixels) {
    this.size = new int[] {1, 1};
    this.strides = size;
    this.dilations = size;
    this.pads = new int[4];
    places[0] = 1;
    places[1] = pixels;
  }

  /** Returns a 1x1 window that visits each pixel of an image of one line. */
  static SlidingWindow overEachPixelOfLine(int pixels) {
    return new SlidingWindow(pixels);
  }

  /**
   * Creates the window for one cell of the window {@code whole}, which is split into {@code cells}
   * blocks along each axis. It visits every block of the image that {@code whole} covers.
   */
  private SlidingWindow(SlidingWindow whole, int[] cells) {
    this.size = new int[2];
    this.strides = whole.strides;
    this.dilations = whole.dilations;
    this.pads = whole.pads;
    for (int axis = 0; axis < 2; axis++) {
      size[axis] = whole.size[axis] / cells[axis];
      places[axis] = whole.places[axis] + cells[axis] - 1;
    }
  }

  /**
   * Returns into how many cells the window can be split along each axis. A cell is a block one
   * stride long, so overlapping windows share whole cells. An axis that is dilated, or no multiple
   * of the stride, has one cell.
   */
  int[] strideSizedCellsPerAxis() {
    int[] cells = {1, 1};
    for (int axis = 0; axis < 2; axis++) {
      if (dilations[axis] == 1 && size[axis] % strides[axis] == 0) {
        cells[axis] = size[axis] / strides[axis];
      }
    }
    return cells;
  }

  /**
   * Returns the smaller window of one block, when this window is split into {@code cells} equal
   * blocks along each axis.
   */
  SlidingWindow windowOfOneSplitCell(int[] cells) {
    return new SlidingWindow(this, cells);
  }

  private static int[] checkedAttribute(OnnxNode node, String name, int least, int... standard) {
    int[] values = node.intsAttribute(name, standard);
    boolean valid = values.length == standard.length;
    for (int value : values) {
      valid &= value >= least && value <= Shapes.MAX_SIZE;
    }
    if (!valid) {
      throw node.unsupportedAttributeError(name);
    }
    return values;
  }
}
