package org.sb2jvm.engine;

import java.util.List;

/** A graph, planned once: its steps, packed weights and buffer sizes. Immutable and shareable. */
public final class Program {
  final Step[] steps;
  final Tensor[] inputs;
  final Tensor[] outputs;
  private final float[][] constants;
  private final int[] bufferLengths;

  Program(
      Step[] steps, float[][] constants, int[] bufferLengths, Tensor[] inputs, Tensor[] outputs) {
    this.steps = steps;
    this.constants = constants;
    this.bufferLengths = bufferLengths;
    this.inputs = inputs;
    this.outputs = outputs;
  }

  /**
   * Plans only what the outputs need. The result keeps no reference to the file.
   *
   * <p>A plan may take 2<sup>24</sup> numbers of memory, and one more for each byte of the file,
   * and 2<sup>32</sup> operations for a row. Tensors have at most 16 dimensions.
   *
   * @param file the model
   * @param inputs the inputs that callers will give; the graph's other inputs are zeros
   * @param outputs the outputs to compute
   * @return the plan
   * @throws UnsupportedModelException if the engine cannot run the graph exactly and within its
   *     limits
   */
  public static Program plan(OnnxFile file, List<String> inputs, List<String> outputs) {
    return new Planner(file, Kernels.BEST).plan(inputs, outputs);
  }

  /** Returns new buffers in which one thread at a time can run this plan. */
  public Workspace newWorkspace() {
    return new Workspace(this);
  }

  Frame newFrame() {
    float[][] buffers = constants.clone();
    for (int slot = 0; slot < buffers.length; slot++) {
      if (bufferLengths[slot] > 0) {
        buffers[slot] = new float[bufferLengths[slot]];
      }
    }
    return new Frame(buffers);
  }

  /** Returns how many numbers a frame holds, apart from shared constants. */
  int frameSize() {
    int size = 0;
    for (int length : bufferLengths) {
      size += length;
    }
    return size;
  }
}
