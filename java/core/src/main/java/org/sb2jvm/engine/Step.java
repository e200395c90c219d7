package org.sb2jvm.engine;

/** One immutable piece of a plan, which fills one buffer from others. */
abstract class Step {
  final int output;
  final int[] inputs;

  Step(Tensor output, Tensor... inputs) {
    this.output = output.slot;
    this.inputs = new int[inputs.length];
    for (int i = 0; i < inputs.length; i++) {
      this.inputs[i] = inputs[i].slot;
    }
  }

  abstract void run(PlanMemory memory);

  /** Returns a step that puts the relu of this one's output into {@code result}, or null. */
  Step withRelu(Tensor result) {
    return null;
  }

  /** Returns the patches whose results this step keeps in its output between calls, or null. */
  PatchCoverage reusedPatches() {
    return null;
  }
}
