package org.sb2jvm.engine;

/** The memory in which a plan runs. */
final class Frame {
  /**
   * Buffers by slot. Tensors that are never needed at the same time share a buffer. Constants are
   * shared between frames, and no step writes to them.
   */
  final float[][] buffers;

  final Scratch scratch;

  /** What each convolution that reuses its results saw last, by the slot of its output. */
  final LastImage[] lastImages;

  /** The kernels of the call that is running. */
  Kernels kernels;

  Frame(float[][] buffers, LastImage[] lastImages, Scratch scratch) {
    this.buffers = buffers;
    this.lastImages = lastImages;
    this.scratch = scratch;
  }
}
