package org.sb2jvm.engine;

/**
 * Describes how a convolution or pool slides over an NCHW image. Axis 0 is down and axis 1 is
 * across.
 */
final class Window {
  final int[] size;
  final int[] strides;
  final int[] dilations;

  /** The padding is listed as top, left, bottom and right. */
  final int[] pads;

  /** The window takes this many positions along each axis. */
  final int[] places = new int[2];

  Window(Node node, Tensor image, int... size) {
    node.expectDefault("auto_pad", "NOTSET");
    this.size = checked(node, "kernel_shape", 1, size);
    this.strides = checked(node, "strides", 1, 1, 1);
    this.dilations = checked(node, "dilations", 1, 1, 1);
    this.pads = checked(node, "pads", 0, 0, 0, 0, 0);
    for (int axis = 0; axis < 2; axis++) {
      long padded = (long) image.shape[2 + axis] + pads[axis] + pads[2 + axis];
      long reach = (long) (this.size[axis] - 1) * dilations[axis] + 1;
      if (reach > padded) {
        throw Shapes.mismatch(image.shape, this.size);
      }
      places[axis] = (int) ((padded - reach) / strides[axis] + 1);
    }
  }

  private Window(int pixels) {
    this.size = new int[] {1, 1};
    this.strides = size;
    this.dilations = size;
    this.pads = new int[4];
    places[0] = 1;
    places[1] = pixels;
  }

  /** Returns the window that visits each pixel of one line. */
  static Window along(int pixels) {
    return new Window(pixels);
  }

  /**
   * Makes the window of one cell of {@code whole}. It visits every cell that {@code whole} covers.
   */
  private Window(Window whole, int[] cells) {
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
   * Returns how many cells the window holds along each axis. A cell is one stride long, so windows
   * that overlap share whole cells. An axis that cannot be divided so has one cell.
   */
  int[] cells() {
    int[] cells = {1, 1};
    for (int axis = 0; axis < 2; axis++) {
      if (dilations[axis] == 1 && size[axis] % strides[axis] == 0) {
        cells[axis] = size[axis] / strides[axis];
      }
    }
    return cells;
  }

  /**
   * Returns the window of one cell, when this window is divided into that many cells along each
   * axis.
   */
  Window cell(int[] cells) {
    return new Window(this, cells);
  }

  private static int[] checked(Node node, String name, int least, int... standard) {
    int[] values = node.integers(name, standard);
    boolean valid = values.length == standard.length;
    for (int value : values) {
      valid &= value >= least && value <= Shapes.MAX_SIZE;
    }
    if (!valid) {
      throw node.unsupported(name);
    }
    return values;
  }
}
