package org.sb2jvm.examples;

import java.nio.file.Path;
import java.util.Arrays;
import org.sb2jvm.Policy;
import org.sb2jvm.PolicyRunner;
import org.sb2jvm.env.Environment;
import org.sb2jvm.env.Evaluation;

/** Serves a stateless policy to many threads, and replaces it without failing a request. */
public final class PolicyService implements AutoCloseable {
  private static final int TRIAL_EPISODES = 10;

  private final Environment simulator;
  private final double leastReturn;
  private volatile PolicyRunner current;

  /**
   * Starts serving the given export. An export that later replaces it must earn {@code leastReturn}
   * in the simulator.
   */
  public PolicyService(Path export, Environment simulator, double leastReturn) {
    this.simulator = simulator;
    this.leastReturn = leastReturn;
    current = PolicyRunner.load(export);
  }

  /** Returns the action of the policy that is being served at the moment. */
  public float[] getAction(float[] observation) {
    while (true) {
      PolicyRunner runner = current;
      try {
        return runner.getAction(observation);
      } catch (IllegalStateException closed) {
        // An update may close the runner just after this thread read it. The replacement is then in
        // place, and the loop tries again.
        if (runner == current) {
          throw closed;
        }
      }
    }
  }

  /**
   * Switches to another exported policy. If that policy fails a check, the current one keeps
   * serving.
   */
  public synchronized void update(Path export) {
    PolicyRunner next = PolicyRunner.load(export);
    PolicyRunner unused = next;
    try {
      Policy candidate = next.policy();
      current.policy().requireCompatible(candidate);
      if (candidate.hasSelfTest()) {
        candidate.selfTest();
      }
      requireReturn(candidate);
      unused = current;
      current = next;
    } finally {
      unused.close();
    }
  }

  private void requireReturn(Policy candidate) {
    double[] returns = Evaluation.returns(candidate, simulator, TRIAL_EPISODES, 0);
    double mean = Arrays.stream(returns).sum() / TRIAL_EPISODES;
    if (mean < leastReturn) {
      throw new IllegalArgumentException(
          "The new policy earns " + mean + " in the simulator, expected at least " + leastReturn);
    }
  }

  @Override
  public synchronized void close() {
    current.close();
  }
}
