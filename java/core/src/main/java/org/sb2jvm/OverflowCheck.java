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
  private final Lane lane;
  private final float[][] inputs;
  private final float[][] outputs;

  OverflowCheck(Lane lane) {
    this.lane = lane;
    inputs = lane.allocate(lane.inputNames);
    outputs = lane.allocate(lane.outputNames);
  }

  /** Checks the outputs that the lane has just computed. */
  void run() {
    for (int tensor = 0; tensor < inputs.length; tensor++) {
      for (int i = 0; i < inputs[tensor].length; i++) {
        inputs[tensor][i] = Floats.saturate(lane.inputs[tensor][i]);
      }
    }
    lane.evaluator.run(inputs, outputs);
    for (int tensor = 0; tensor < outputs.length; tensor++) {
      for (int i = 0; i < outputs[tensor].length; i++) {
        // Stacked frames carry a huge input into the next state unchanged.
        if (Floats.saturate(outputs[tensor][i]) != Floats.saturate(lane.outputs[tensor][i])) {
          throw refusal();
        }
      }
    }
  }

  private PolicyException refusal() {
    return new PolicyException(
        hugeInput()
            + ", which can overflow inside this network, so the action may not be the trainer's."
            + " Pass a value within the range seen in training");
  }

  private String hugeInput() {
    for (int i = 0; i < lane.observation.length; i++) {
      if (Floats.isHuge(lane.observation[i])) {
        return "observation[" + i + "] is " + lane.observation[i];
      }
    }
    return "The reward or an earlier observation of this episode has a huge value";
  }
}
