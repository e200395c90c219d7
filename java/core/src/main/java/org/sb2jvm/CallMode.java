package org.sb2jvm;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;

/**
 * Names what a call computes: the deterministic action, a sampled action, or the action
 * distribution. Each mode evaluates only the part of the graph that it needs.
 */
enum CallMode {
  ACT(Metadata.ACTION_OUTPUT, Metadata.NEXT_STATE_OUTPUT),
  SAMPLE(Metadata.ACTION_OUTPUT, Metadata.NEXT_STATE_OUTPUT),
  DISTRIBUTION(Metadata.PROBS_OUTPUT, Metadata.MEAN_OUTPUT, Metadata.STD_OUTPUT);

  private final String[] outputs;

  CallMode(String... outputs) {
    this.outputs = outputs;
  }

  /**
   * Returns the names of the graph inputs that a call in this mode feeds, if the graph has them.
   */
  List<String> inputNames() {
    List<String> inputs = new ArrayList<>();
    Collections.addAll(
        inputs,
        Metadata.OBS_INPUT,
        Metadata.OBS_LOW_DIGITS_INPUT,
        Metadata.STATE_INPUT,
        Metadata.MASK_INPUT,
        Metadata.PREV_REWARD_INPUT);
    if (this == SAMPLE) {
      inputs.add(Metadata.NOISE_INPUT);
    }
    return inputs;
  }

  /**
   * Returns the names of the graph outputs that a call in this mode reads, if the graph has them.
   */
  List<String> outputNames() {
    return Arrays.asList(outputs);
  }
}
