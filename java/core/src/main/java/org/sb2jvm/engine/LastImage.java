package org.sb2jvm.engine;

import java.util.Arrays;

/**
 * The image that a convolution saw last. A game changes few pixels from one frame to the next, and
 * the results of the patches that did not change are still in the convolution's output.
 */
final class LastImage {
  /** After so many images in a row that were nearly all new, comparing them is not worth it. */
  private static final int PATIENCE = 4;

  /** The count of images that then pass without being compared or kept. */
  private static final int REST = 32;

  /** The indices of the patches that changed, in order. */
  final int[] changed;

  private final Patches patches;
  private final float[] image;
  private final boolean[] marks;

  /** Whether the output holds the results for {@link #image}. */
  private boolean known;

  private boolean kept;
  private int misses;
  private int resting;

  LastImage(Patches patches) {
    this.patches = patches;
    this.image = new float[patches.imageSize];
    this.marks = new boolean[patches.count];
    this.changed = new int[patches.count + 1];
  }

  /**
   * Takes the next image, and returns the count of patches to compute. Unless that is all of them,
   * {@link #changed} lists them.
   */
  int replace(float[] next, Kernels kernels) {
    boolean comparable = known;
    // A call that an error cuts short must not leave results that pass for this image's.
    known = false;
    kept = resting == 0;
    if (!kept) {
      resting--;
      return patches.count;
    }
    if (!comparable) {
      System.arraycopy(next, 0, image, 0, image.length);
      return patches.count;
    }
    int count = compare(next, kernels);
    misses = 8L * count > 7L * patches.count ? Math.min(misses + 1, PATIENCE) : 0;
    if (misses == PATIENCE) {
      resting = REST;
    }
    return count;
  }

  /** Notes that the patches have been computed. */
  void confirm() {
    known = kept;
  }

  private int compare(float[] next, Kernels kernels) {
    Arrays.fill(marks, false);
    int index = kernels.mismatch(image, next, 0, image.length);
    while (index < image.length) {
      int end = patches.mark(index, marks);
      System.arraycopy(next, index, image, index, end - index);
      index = kernels.mismatch(image, next, end, image.length);
    }
    int count = 0;
    for (int patch = 0; patch < marks.length; patch++) {
      changed[count] = patch;
      count += marks[patch] ? 1 : 0;
    }
    return count;
  }
}
