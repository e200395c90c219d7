package org.sb2jvm;

/**
 * Describes the distribution that a policy samples its action from, for one observation. It is
 * immutable: each method returns a new array, which is empty if the action has no such part.
 */
public final class Distribution {
  private final float[] probabilities;
  private final float[] mean;
  private final float[] standardDeviation;

  Distribution(float[] probabilities, float[] mean, float[] standardDeviation) {
    this.probabilities = probabilities.clone();
    this.mean = mean.clone();
    this.standardDeviation = standardDeviation.clone();
  }

  /**
   * Returns the probability of each discrete choice, listed for one entry of the action after
   * another. A MultiBinary entry has two probabilities, for 0 and for 1.
   */
  public float[] probabilities() {
    return probabilities.clone();
  }

  /** Returns the Gaussian's mean, before squashing, clipping or rescaling. */
  public float[] mean() {
    return mean.clone();
  }

  /** Returns the Gaussian's standard deviation, before squashing, clipping or rescaling. */
  public float[] standardDeviation() {
    return standardDeviation.clone();
  }
}
