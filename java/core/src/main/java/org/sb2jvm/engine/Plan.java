package org.sb2jvm.engine;

/** The steps and buffers that compute a graph for a fixed count of rows. Immutable. */
final class Plan {
  final int rows;
  private final Step[] steps;
  private final float[][] constants;
  private final Buffers buffers;
  private final Tensor[] inputs;
  private final Tensor[] outputs;

  Plan(Step[] steps, float[][] constants, Buffers buffers, Tensor[] inputs, Tensor[] outputs) {
    this.rows = outputs[0].shape[0];
    this.steps = steps;
    this.constants = constants;
    this.buffers = buffers;
    this.inputs = inputs;
    this.outputs = outputs;
  }

  Frame newFrame(Scratch scratch) {
    float[][] slots = constants.clone();
    buffers.allocate(slots);
    LastImage[] lastImages = new LastImage[slots.length];
    for (Step step : steps) {
      if (step.reusedPatches() != null) {
        lastImages[step.output] = new LastImage(step.reusedPatches());
      }
    }
    return new Frame(slots, lastImages, scratch);
  }

  /** Returns how many numbers a frame's buffers hold, apart from shared constants. */
  long frameSize() {
    return buffers.size();
  }

  boolean reusesImages() {
    for (Step step : steps) {
      if (step.reusedPatches() != null) {
        return true;
      }
    }
    return false;
  }

  void write(float[] values, int input, Frame frame) {
    System.arraycopy(values, 0, frame.buffers[inputs[input].slot], 0, inputs[input].shape[1]);
  }

  /** Takes so many rows of a table, from its row {@code first}. */
  void write(float[][] table, int first, int count, int input, Frame frame) {
    float[] buffer = frame.buffers[inputs[input].slot];
    int width = inputs[input].shape[1];
    for (int row = 0; row < count; row++) {
      System.arraycopy(table[first + row], 0, buffer, row * width, width);
    }
  }

  void run(Frame frame, Kernels kernels) {
    Kernels current = kernels.current();
    // Storing a reference costs more than comparing it, because of the collector's barriers.
    if (frame.kernels != current) {
      frame.kernels = current;
    }
    for (Step step : steps) {
      step.run(frame);
    }
  }

  void read(Frame frame, int output, float[] values) {
    System.arraycopy(frame.buffers[outputs[output].slot], 0, values, 0, outputs[output].shape[1]);
  }

  /** Fills so many rows of a table, from its row {@code first}. */
  void read(Frame frame, int output, float[][] table, int first, int count) {
    float[] buffer = frame.buffers[outputs[output].slot];
    int width = outputs[output].shape[1];
    for (int row = 0; row < count; row++) {
      System.arraycopy(buffer, row * width, table[first + row], 0, width);
    }
  }
}
