package org.sb2jvm.examples;

import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import org.sb2jvm.Policy;
import org.sb2jvm.Space;
import org.sb2jvm.env.Evaluation;
import org.sb2jvm.env.Step;

/**
 * Compares the trained policy with a fixed rule in the courier simulator, on the seeds that
 * train.py also plays.
 */
public final class PlayCouriers {
  private static final int SHIFTS = 100;

  private PlayCouriers() {}

  /** Prints a courier's mean pay for a shift, under the trained policy and under a fixed rule. */
  public static void main(String[] args) {
    System.out.printf("The policy earns %.4f%n", meanOfPolicy());
    System.out.printf("Taking the best pay for its drain earns %.4f%n", meanOfRule());
  }

  static double meanOfPolicy() {
    try (Policy policy = Policy.loadResource(PlayCouriers.class, "/couriers.onnx")) {
      return Arrays.stream(Evaluation.returns(policy, new Couriers(), SHIFTS, 0)).sum() / SHIFTS;
    }
  }

  static double meanOfRule() {
    Couriers couriers = new Couriers();
    double total = 0;
    for (int seed = 0; seed < SHIFTS; seed++) {
      Map<String, double[]> working = couriers.reset(seed);
      while (!working.isEmpty()) {
        Map<String, float[]> actions = new HashMap<>();
        working.forEach((agent, seen) -> actions.put(agent, bestJob(couriers, agent, seen)));
        working.clear();
        for (Map.Entry<String, Step> step : couriers.step(actions).entrySet()) {
          total += step.getValue().reward();
          if (!step.getValue().done()) {
            working.put(step.getKey(), step.getValue().observation());
          }
        }
      }
    }
    return total / SHIFTS / couriers.agents().size();
  }

  private static float[] bestJob(Couriers couriers, String agent, double[] observation) {
    Space space = couriers.observationSpace(agent);
    int pay = space.field("pay").offset();
    int drain = space.field("drain").offset();
    int best = Couriers.WAIT;
    double bestRate = 0;
    for (int job = 0; job < Couriers.JOBS; job++) {
      double rate = observation[pay + job] / observation[drain + job];
      if (couriers.actionMask(agent)[job] && rate > bestRate) {
        best = job;
        bestRate = rate;
      }
    }
    return new float[] {best};
  }
}
