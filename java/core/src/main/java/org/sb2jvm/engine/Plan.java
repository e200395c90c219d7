package org.sb2jvm.engine;

/** The steps and buffers that compute a graph for a fixed count of rows. Immutable. */
final class Plan {
  final int rows;

  /** This holds the work that planning counted. */
  final Budget budget;

  private final Step[] steps;
  private final float[][] constants;
  private final BufferAssignment buffers;
  private final Tensor[] inputs;
  private final Tensor[] outputs;

  Plan(
      Step[] steps,
      float[][] constants,
      BufferAssignment buffers,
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

  PlanMemory newMemory(Scratch scratch) {
    float[][] slots = constants.clone();
    buffers.allocate(slots);
    LastImage[] lastImages = new LastImage[slots.length];
    for (Step step : steps) {
      if (step.reusedPatches() != null) {
        lastImages[step.output] = new LastImage(step.reusedPatches());
      }
    }
    return new PlanMemory(slots, lastImages, scratch);
  }

  /** Returns how many numbers one thread's buffers hold, apart from the shared constants. */
  long memorySize() {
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

  void write(float[] values, int input, int row, PlanMemory memory) {
    int width = inputs[input].shape[1];
    System.arraycopy(values, 0, memory.buffers[inputs[input].slot], row * width, width);
  }

  void run(PlanMemory memory, Kernels kernels) {
    Kernels current = kernels.current();
    // The kernels rarely change, and storing a reference costs more than comparing it, because of
    // the garbage collector's barriers.
    if (memory.kernels != current) {
      memory.kernels = current;
    }
    for (Step step : steps) {
      step.run(memory);
    }
  }

  void read(PlanMemory memory, int output, int row, float[] values) {
    int width = outputs[output].shape[1];
    System.arraycopy(memory.buffers[outputs[output].slot], row * width, values, 0, width);
  }
}
