package org.sb2jvm.engine;

/** Holds the memory in which one thread runs a plan. */
final class PlanMemory {
  /**
   * The buffers are indexed by a tensor's slot. Tensors that are never needed at the same time
   * share a buffer. All threads share the constants, and no step writes to them.
   */
  final float[][] buffers;

  final Scratch scratch;

  /**
   * Each convolution that reuses its results keeps its last image here, at the slot of its output.
   */
  final LastImage[] lastImages;

  /** The running call uses these kernels. */
  Kernels kernels;

  PlanMemory(float[][] buffers, LastImage[] lastImages, Scratch scratch) {
    this.buffers = buffers;
    this.lastImages = lastImages;
    this.scratch = scratch;
  }
}
