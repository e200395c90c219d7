package org.sb2jvm.engine;

/** The steps and buffers that compute a graph for a fixed count of rows. Immutable. */
final class Plan {
  final int rows;

  /** The work that planning counted. */
  final Budget budget;

  private final Step[] steps;
  private final float[][] constants;
  private final Buffers buffers;
  private final Tensor[] inputs;
  private final Tensor[] outputs;

  Plan(
      Step[] steps,
      float[][] constants,
      Buffers buffers,
      Tensor[] inputs,
      Tensor[] outputs,
      Budget budget) {
    this.budget = budget;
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

  void write(float[] values, int input, int row, Frame frame) {
    int width = inputs[input].shape[1];
    System.arraycopy(values, 0, frame.buffers[inputs[input].slot], row * width, width);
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

  void read(Frame frame, int output, int row, float[] values) {
    int width = outputs[output].shape[1];
    System.arraycopy(frame.buffers[outputs[output].slot], row * width, values, 0, width);
  }
}
