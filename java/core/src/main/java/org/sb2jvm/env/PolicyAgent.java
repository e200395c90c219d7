package org.sb2jvm.env;

import org.sb2jvm.PolicyRunner;

/** Implements {@link Agent} by asking an exported policy for each action. */
final class PolicyAgent implements Agent {
  private final PolicyRunner runner;
  private final boolean sample;

  PolicyAgent(PolicyRunner runner, boolean sample) {
    this.runner = runner;
    this.sample = sample;
    runner.reset();
  }

  @Override
  public float[] decide(double[] observation, double reward, boolean[] allowed) {
    runner.reward(reward);
    if (allowed == null || runner.policy().maskSize() == 0) {
      return sample ? runner.sampleAction(observation) : runner.getAction(observation);
    }
    return sample
        ? runner.sampleAction(observation, allowed)
        : runner.getAction(observation, allowed);
  }
}
