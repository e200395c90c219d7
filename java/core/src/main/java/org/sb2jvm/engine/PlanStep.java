package org.sb2jvm.engine;

/**
 * This is one step of an execution plan: it fills one output buffer from its input buffers. It is
 * immutable.
 */
abstract class PlanStep {
  final int output;
  final int[] inputs;

  PlanStep(Tensor output, Tensor... inputs) {
    this.output = output.slot;
    this.inputs = new int[inputs.length];
    for (int i = 0; i < inputs.length; i++) {
      this.inputs[i] = inputs[i].slot;
    }
  }

  abstract void run(PlanMemory memory);

  /**
   * Returns a copy of this step that also applies a relu and writes to {@code result}, or null if
   * this kind of step cannot do so.
   */
  PlanStep withFusedRelu(Tensor result) {
    return null;
  }

  /**
   * Returns the image patches whose results this step caches in its output between calls, or null
   * if it caches nothing.
   */
  PatchCoverage coverageOfCachedPatches() {
    return null;
  }
}
