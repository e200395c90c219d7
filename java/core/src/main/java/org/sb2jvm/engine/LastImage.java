package org.sb2jvm.engine;

import java.util.Arrays;

/**
 * The image that a convolution saw last. A game changes few pixels from one frame to the next, and
 * the results of the patches that did not change are still in the convolution's output.
 */
final class LastImage {
  /**
   * Comparing stops for a while after this many images in a row in which nearly every patch
   * changed.
   */
  private static final int MAX_MISSES = 4;

  /** When comparing stops, this many images pass without being compared or kept. */
  private static final int PAUSE_IMAGES = 32;

  /** This lists the indices of the patches that changed, in order. */
  final int[] changed;

  private final PatchCoverage patches;
  private final float[] image;
  private final boolean[] marks;

  /** This is true if the convolution's output holds the results for {@link #image}. */
  private boolean known;

  private boolean kept;
  private int misses;
  private int pausedFor;

  LastImage(PatchCoverage patches) {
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
    // If an error cuts this call short, the next call must not trust the half-written results.
    known = false;
    kept = pausedFor == 0;
    if (!kept) {
      pausedFor--;
      return patches.count;
    }
    if (!comparable) {
      System.arraycopy(next, 0, image, 0, image.length);
      return patches.count;
    }
    int count = compare(next, kernels);
    misses = 8L * count > 7L * patches.count ? Math.min(misses + 1, MAX_MISSES) : 0;
    if (misses == MAX_MISSES) {
      pausedFor = PAUSE_IMAGES;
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
