package org.sb2jvm.engine;

/**
 * Holds the steps and the buffer assignment that compute a graph for a fixed batch size. It is
 * immutable.
 */
final class ExecutionPlan {
  final int rows;

  /** This holds the count of arithmetic operations that planning found in the graph. */
  final Budget budget;

  private final PlanStep[] steps;
  private final float[][] constants;
  private final BufferAssignment buffers;
  private final Tensor[] inputs;
  private final Tensor[] outputs;

  ExecutionPlan(
      PlanStep[] steps,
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

  PlanMemory newPlanMemory(ScratchArrays scratch) {
    float[][] slots = constants.clone();
    buffers.allocateBuffers(slots);
    PreviousImageCache[] lastImages = new PreviousImageCache[slots.length];
    for (PlanStep step : steps) {
      if (step.coverageOfCachedPatches() != null) {
        lastImages[step.output] = new PreviousImageCache(step.coverageOfCachedPatches());
      }
    }
    return new PlanMemory(slots, lastImages, scratch);
  }

  /** Returns how many numbers one thread's buffers hold, apart from the shared constants. */
  long totalBufferLength() {
    return buffers.totalLength();
  }

  boolean cachesPreviousImages() {
    for (PlanStep step : steps) {
      if (step.coverageOfCachedPatches() != null) {
        return true;
      }
    }
    return false;
  }

  void writeInputRow(float[] values, int input, int row, PlanMemory memory) {
    int width = inputs[input].shape[1];
    System.arraycopy(values, 0, memory.buffers[inputs[input].slot], row * width, width);
  }

  void run(PlanMemory memory, Kernels kernels) {
    Kernels current = kernels.fastestWarmedUpKernels();
    // The inner loops in use rarely change, and storing a reference costs more than comparing it,
    // because of the garbage collector's barriers.
    if (memory.kernels != current) {
      memory.kernels = current;
    }
    for (PlanStep step : steps) {
      step.run(memory);
    }
  }

  void readOutputRow(PlanMemory memory, int output, int row, float[] values) {
    int width = outputs[output].shape[1];
    System.arraycopy(memory.buffers[outputs[output].slot], row * width, values, 0, width);
  }
}
