package org.sb2jvm.engine;

import java.util.Arrays;

/** Tells which patches of a convolution cover each number of its padded image. It is immutable. */
final class PatchCoverage {
  /** The convolution's input image has this many numbers, including its padding. */
  final int imageSize;

  final int count;

  private final int height;
  private final int lineLength;
  private final int pixelLength;
  private final AxisCoverage down;
  private final AxisCoverage across;

  /**
   * Works out which patches of a sliding window cover each pixel of an image. {@code pixelLength}
   * is the count of numbers that lie together for each pixel, which is 1 if channels come first.
   */
  PatchCoverage(SlidingWindow window, int imageSize, int height, int width, int pixelLength) {
    this.imageSize = imageSize;
    this.count = window.places[0] * window.places[1];
    this.height = height;
    this.lineLength = width * pixelLength;
    this.pixelLength = pixelLength;
    this.down = new AxisCoverage(window, 0, height);
    this.across = new AxisCoverage(window, 1, width);
  }

  /**
   * Marks the convolution's patches that cover the image's number at {@code index}. Returns the
   * next index that a different set of patches may cover.
   */
  int markPatchesCovering(int index, boolean[] marks) {
    int line = index / lineLength;
    int y = line % height;
    int x = (index - line * lineLength) / pixelLength;
    for (int row = down.first[y]; row < down.end[y]; row++) {
      for (int column = across.first[x]; column < across.end[x]; column++) {
        marks[row * across.places + column] = true;
      }
    }
    return line * lineLength + across.next[x] * pixelLength;
  }

  /** Lists, for each pixel along one axis, the range of window positions that cover it. */
  private static final class AxisCoverage {
    final int places;
    final int[] first;
    final int[] end;

    /**
     * For each pixel along the axis, this gives the next pixel that is covered by a different set
     * of window positions.
     */
    final int[] next;

    AxisCoverage(SlidingWindow window, int axis, int pixels) {
      places = window.places[axis];
      first = new int[pixels];
      end = new int[pixels];
      next = new int[pixels];
      int stride = window.strides[axis];
      int reach = (window.size[axis] - 1) * window.dilations[axis] + 1;
      Arrays.fill(next, pixels);
      for (int pixel = pixels - 1; pixel >= 0; pixel--) {
        first[pixel] = pixel < reach ? 0 : (pixel - reach) / stride + 1;
        end[pixel] = Math.min(pixel / stride + 1, places);
        if (pixel + 1 < pixels) {
          boolean same = first[pixel] == first[pixel + 1] && end[pixel] == end[pixel + 1];
          next[pixel] = same ? next[pixel + 1] : pixel + 1;
        }
      }
    }
  }
}
