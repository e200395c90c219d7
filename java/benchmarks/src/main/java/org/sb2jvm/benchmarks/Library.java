package org.sb2jvm.benchmarks;

import java.nio.file.Path;
import java.util.Arrays;
import org.sb2jvm.Engine;
import org.sb2jvm.Policy;
import org.sb2jvm.PolicyRunner;

/** One of sb2jvm's engines. A policy that takes a mask gets one that allows every choice. */
final class Library implements Subject {
  final Policy policy;
  private final PolicyRunner runner;
  private final float[] action;
  private final boolean[] mask;

  Library(Path file, Engine engine) {
    this(Policy.load(file, engine));
  }

  /** Makes one more runner of a loaded policy. */
  Library(Policy policy) {
    this.policy = policy;
    runner = policy.newRunner(0);
    action = new float[policy.actionSpace().size()];
    mask = new boolean[policy.maskSize()];
    Arrays.fill(mask, true);
  }

  @Override
  public int observationSize() {
    return policy.observationSpace().size();
  }

  @Override
  public float[] act(float[] observation) {
    if (mask.length == 0) {
      runner.getActionInto(observation, action);
    } else {
      runner.getActionInto(observation, mask, action);
    }
    giveReward();
    return action;
  }

  @Override
  public float[][] act(float[][] observations) {
    return policy.getActions(observations);
  }

  float[] sample(float[] observation) {
    float[] sampled =
        mask.length == 0
            ? runner.sampleAction(observation)
            : runner.sampleAction(observation, mask);
    giveReward();
    return sampled;
  }

  private void giveReward() {
    if (policy.readsReward()) {
      runner.reward(0);
    }
  }

  @Override
  public void close() {
    policy.close();
  }
}
