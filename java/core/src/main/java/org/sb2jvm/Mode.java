package org.sb2jvm;

/** What a call computes. Each mode evaluates only the part of the graph that it needs. */
enum Mode {
  ACT(Metadata.ACTION, Metadata.NEXT_STATE),
  SAMPLE(Metadata.ACTION, Metadata.NEXT_STATE),
  DESCRIBE(Metadata.PROBS, Metadata.MEAN, Metadata.STD);

  private final String[] outputs;

  Mode(String... outputs) {
    this.outputs = outputs;
  }

  /** Returns the inputs that it feeds, where the graph has them. */
  String[] inputs() {
    return this == SAMPLE
        ? new String[] {
          Metadata.OBS, Metadata.STATE, Metadata.MASK, Metadata.PREV_REWARD, Metadata.NOISE
        }
        : new String[] {Metadata.OBS, Metadata.STATE, Metadata.MASK, Metadata.PREV_REWARD};
  }

  /** Returns the outputs that it reads, where the graph has them. */
  String[] outputs() {
    return outputs.clone();
  }
}
