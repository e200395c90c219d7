package org.sb2jvm.examples;

import java.util.function.Supplier;
import org.sb2jvm.Policy;
import org.sb2jvm.env.Agent;
import org.sb2jvm.env.Step;

/**
 * Runs the clinic simulation with the exported policy, as production would, on the seeds that
 * train.py also plays.
 */
public final class PlayClinic {
  private static final int DAYS = 100;

  private PlayClinic() {}

  /**
   * Prints the clinic's mean daily reward under the trained policy, and under the rule of admitting
   * every patient who finds a room.
   */
  public static void main(String[] args) {
    System.out.printf("The policy earns %.4f%n", meanOfPolicy());
    System.out.printf("Admitting whoever finds a room earns %.4f%n", meanOfRule());
  }

  static double meanOfPolicy() {
    try (Policy policy = Policy.loadResource(PlayClinic.class, "/clinic.onnx")) {
      return meanOf(() -> Agent.of(policy.newRunner()));
    }
  }

  static double meanOfRule() {
    return meanOf(() -> (observation, reward, allowed) -> new float[] {1});
  }

  private static double meanOf(Supplier<Agent> agents) {
    double[] total = {0};
    for (int seed = 0; seed < DAYS; seed++) {
      Agent agent = agents.get();
      Agent counting =
          (observation, reward, allowed) -> {
            total[0] += reward;
            return agent.decide(observation, reward, allowed);
          };
      Step last = new Clinic().run(seed, counting);
      total[0] += last.reward();
    }
    return total[0] / DAYS;
  }
}
