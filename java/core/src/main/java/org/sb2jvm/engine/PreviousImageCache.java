package org.sb2jvm.engine;

import java.util.Arrays;

/**
 * Keeps the image that a convolution saw last, to find the patches that changed. A game changes few
 * pixels from one frame to the next, and the results of the unchanged patches are still in the
 * convolution's output.
 */
final class PreviousImageCache {
  /**
   * The cache stops comparing images for a while after this many images in a row in which nearly
   * every patch changed.
   */
  private static final int MISSES_IN_A_ROW_BEFORE_PAUSE = 4;

  /** When the cache pauses, this many images pass without being compared or stored. */
  private static final int IMAGES_SKIPPED_DURING_PAUSE = 32;

  /**
   * This lists, in order, the indices of the image patches that changed since the previous call.
   */
  final int[] changedPatches;

  private final PatchCoverage patches;
  private final float[] image;
  private final boolean[] marks;

  /**
   * This is true if the convolution's output buffer holds the results for the cached {@link
   * #image}.
   */
  private boolean outputMatchesImage;

  private boolean imageWasStored;
  private int misses;
  private int pausedFor;

  PreviousImageCache(PatchCoverage patches) {
    this.patches = patches;
    this.image = new float[patches.imageSize];
    this.marks = new boolean[patches.count];
    this.changedPatches = new int[patches.count + 1];
  }

  /**
   * Replaces the cached image with the next one, and returns how many patches must be recomputed.
   * Unless all must be, {@link #changedPatches} lists them.
   */
  int updateAndCountChangedPatches(float[] next, Kernels kernels) {
    boolean comparable = outputMatchesImage;
    // The cache is marked invalid first, so that if an error cuts this call short, the next call
    // does not trust the half-written results.
    outputMatchesImage = false;
    imageWasStored = pausedFor == 0;
    if (!imageWasStored) {
      pausedFor--;
      return patches.count;
    }
    if (!comparable) {
      System.arraycopy(next, 0, image, 0, image.length);
      return patches.count;
    }
    int count = findChangedPatches(next, kernels);
    misses =
        8L * count > 7L * patches.count ? Math.min(misses + 1, MISSES_IN_A_ROW_BEFORE_PAUSE) : 0;
    if (misses == MISSES_IN_A_ROW_BEFORE_PAUSE) {
      pausedFor = IMAGES_SKIPPED_DURING_PAUSE;
    }
    return count;
  }

  /**
   * Notes that the changed patches have been recomputed, so that the next call may reuse the
   * convolution's output.
   */
  void markResultsComputed() {
    outputMatchesImage = imageWasStored;
  }

  private int findChangedPatches(float[] next, Kernels kernels) {
    Arrays.fill(marks, false);
    int index = kernels.indexOfFirstDifference(image, next, 0, image.length);
    while (index < image.length) {
      int end = patches.markPatchesCovering(index, marks);
      System.arraycopy(next, index, image, index, end - index);
      index = kernels.indexOfFirstDifference(image, next, end, image.length);
    }
    int count = 0;
    for (int patch = 0; patch < marks.length; patch++) {
      changedPatches[count] = patch;
      count += marks[patch] ? 1 : 0;
    }
    return count;
  }
}
