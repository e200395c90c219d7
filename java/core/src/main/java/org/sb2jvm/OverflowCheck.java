package org.sb2jvm;

/**
 * Refuses a result that may depend on an overflow inside the network.
 *
 * <p>Environments use {@code Float.MAX_VALUE} for "no reading". Whether a sum of such numbers
 * overflows, and to which side, depends on the order of its terms, which differs between the
 * trainer and each engine. So the check runs the graph again with infinities for the huge inputs. A
 * sum whose order matters then has infinite terms of both signs, and becomes NaN. If the result
 * stays the same, as it does where a normalizer clips first, no order can change it.
 */
final class OverflowCheck {
  private final CallBuffers buffers;
  private final float[][] inputs;
  private final float[][] outputs;

  OverflowCheck(CallBuffers buffers) {
    this.buffers = buffers;
    inputs = buffers.newRowArraysForTensors(buffers.inputNames);
    outputs = buffers.newRowArraysForTensors(buffers.outputNames);
  }

  /**
   * Runs the graph again with infinities in place of the huge inputs, and throws if the outputs
   * differ from those of the call just made.
   */
  void requireSameResultWithHugeAsInfinity() {
    for (int tensor = 0; tensor < inputs.length; tensor++) {
      for (int i = 0; i < inputs[tensor].length; i++) {
        inputs[tensor][i] = FloatChecks.hugeToInfinity(buffers.inputs[tensor][i]);
      }
    }
    buffers.evaluator.run(inputs, outputs);
    for (int tensor = 0; tensor < outputs.length; tensor++) {
      for (int i = 0; i < outputs[tensor].length; i++) {
        // Huge outputs are compared as infinities, because frame stacking copies a huge input into
        // the next state unchanged.
        if (FloatChecks.hugeToInfinity(outputs[tensor][i])
            != FloatChecks.hugeToInfinity(buffers.outputs[tensor][i])) {
          throw overflowError();
        }
      }
    }
  }

  private PolicyException overflowError() {
    return new PolicyException(
        describeHugeInput()
            + ", which can overflow inside this network, so the action may not be the trainer's."
            + " Pass a value within the range seen in training");
  }

  private String describeHugeInput() {
    for (int i = 0; i < buffers.observation.length; i++) {
      if (FloatChecks.isHuge(buffers.observation[i])) {
        return "observation[" + i + "] is " + buffers.observation[i];
      }
    }
    return "The reward or an earlier observation of this episode has a huge value";
  }
}
