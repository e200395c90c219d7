package org.sb2jvm.benchmarks;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.sb2jvm.Engine;
import org.sb2jvm.Policy;
import org.sb2jvm.PolicyRunner;

/** Runs a policy through sb2jvm's public API, for a benchmark to time. */
final class LibrarySubject implements Subject {
  final Policy policy;
  private final boolean samples;
  private final PolicyRunner runner;
  private final List<PolicyRunner> agents = new ArrayList<>();
  private final float[][] actions;
  private final boolean[] mask;

  LibrarySubject(Path file, Engine engine, int rows, boolean samples) {
    this(Policy.load(file, engine), rows, samples);
  }

  /** Creates an agent for each row of the batch, on a policy that is already loaded. */
  LibrarySubject(Policy policy, int rows, boolean samples) {
    this.policy = policy;
    this.samples = samples;
    for (int row = 0; row < rows; row++) {
      agents.add(policy.newRunner(row));
    }
    runner = agents.get(0);
    actions = new float[rows][policy.actionSpace().size()];
    mask = new boolean[policy.maskSize()];
    Arrays.fill(mask, true);
  }

  @Override
  public int observationSize() {
    return policy.observationSpace().size();
  }

  @Override
  public void act(float[] observation) {
    if (samples && mask.length == 0) {
      actions[0] = runner.sampleAction(observation);
    } else if (samples) {
      actions[0] = runner.sampleAction(observation, mask);
    } else if (mask.length == 0) {
      runner.getActionInto(observation, actions[0]);
    } else {
      runner.getActionInto(observation, mask, actions[0]);
    }
    if (policy.readsReward()) {
      runner.reward(0);
    }
  }

  @Override
  public void act(float[][] observations) {
    if (policy.isStateful()) {
      policy.getActionsInto(agents, observations, actions);
    } else {
      policy.getActionsInto(observations, actions);
    }
  }

  @Override
  public void close() {
    policy.close();
  }
}
