package org.sb2jvm.engine;

/** The steps and buffers that compute a graph for a fixed count of rows. Immutable. */
final class Plan {
  final int rows;
  private final Step[] steps;
  private final float[][] constants;
  private final int[] bufferLengths;
  private final Tensor[] inputs;
  private final Tensor[] outputs;

  Plan(Step[] steps, float[][] constants, int[] bufferLengths, Tensor[] inputs, Tensor[] outputs) {
    this.rows = outputs[0].shape[0];
    this.steps = steps;
    this.constants = constants;
    this.bufferLengths = bufferLengths;
    this.inputs = inputs;
    this.outputs = outputs;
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

  void write(float[] values, int input, int row, Frame frame) {
    int width = inputs[input].shape[1];
    System.arraycopy(values, 0, frame.buffers[inputs[input].slot], row * width, width);
  }

  void run(Frame frame) {
    for (Step step : steps) {
      step.run(frame);
    }
  }

  void read(Frame frame, int output, int row, float[] values) {
    int width = outputs[output].shape[1];
    System.arraycopy(frame.buffers[outputs[output].slot], row * width, values, 0, width);
  }
}
