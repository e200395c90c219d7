package org.sb2jvm.engine;

/** Holds the buffers and caches with which one thread runs an execution plan. */
final class PlanMemory {
  /**
   * These are the tensors' buffers, indexed by {@link Tensor#slot}. Tensors that are never needed
   * at the same time share a buffer. All threads share the constants, and no step writes to them.
   */
  final float[][] buffers;

  final ScratchArrays scratch;

  /**
   * Each convolution or dense layer that reuses its results keeps its previous input in this array,
   * at its output's {@link Tensor#slot}.
   */
  final PreviousImageCache[] lastImages;

  /** The running call uses this implementation of the inner loops. */
  Kernels kernels;

  PlanMemory(float[][] buffers, PreviousImageCache[] lastImages, ScratchArrays scratch) {
    this.buffers = buffers;
    this.lastImages = lastImages;
    this.scratch = scratch;
  }
}
