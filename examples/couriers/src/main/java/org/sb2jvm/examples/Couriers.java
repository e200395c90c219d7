package org.sb2jvm.examples;

import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import org.sb2jvm.Space;
import org.sb2jvm.env.ParallelEnvironment;
import org.sb2jvm.env.Step;

/**
 * Three couriers work one shift from a shared board of jobs, which is new in each tick.
 *
 * <p>A job drains each courier's battery by a different amount, and couriers who pick the same job
 * split its pay. A courier may also wait. The mask rules out the jobs that its battery cannot
 * cover, and it goes home when that is empty.
 */
public final class Couriers implements ParallelEnvironment {
  static final int JOBS = 3;
  static final int WAIT = JOBS;

  private static final List<String> NAMES = List.of("red", "green", "blue");
  private static final int FULL_BATTERY = 20;
  private static final int MAX_DRAIN = 5;
  private static final int SHIFT = 24;
  private static final Space OBSERVATION =
      Space.dict(
          Map.of(
              "pay", Space.box(0, 1, JOBS),
              "drain", Space.box(1, MAX_DRAIN, JOBS),
              "battery", Space.box(0, FULL_BATTERY, 1),
              "ticksLeft", Space.box(0, SHIFT, 1)));

  private final double[] pay = new double[JOBS];
  private final int[][] drain = new int[NAMES.size()][JOBS];
  private final int[] battery = new int[NAMES.size()];
  private SplittableRandom random;
  private int ticksLeft;

  @Override
  public List<String> agents() {
    return NAMES;
  }

  @Override
  public Space observationSpace(String agent) {
    return OBSERVATION;
  }

  @Override
  public Space actionSpace(String agent) {
    return Space.discrete(JOBS + 1);
  }

  @Override
  public Map<String, double[]> reset(long seed) {
    random = new SplittableRandom(seed);
    ticksLeft = SHIFT;
    Arrays.fill(battery, FULL_BATTERY);
    postJobs();
    Map<String, double[]> observations = new HashMap<>();
    for (String agent : NAMES) {
      observations.put(agent, observe(NAMES.indexOf(agent)));
    }
    return observations;
  }

  @Override
  public Map<String, Step> step(Map<String, float[]> actions) {
    int[] takers = new int[JOBS + 1];
    for (float[] action : actions.values()) {
      takers[(int) action[0]]++;
    }
    double[] earned = new double[NAMES.size()];
    for (String agent : actions.keySet()) {
      int courier = NAMES.indexOf(agent);
      int job = (int) actions.get(agent)[0];
      if (!actionMask(agent)[job]) {
        throw new IllegalArgumentException(agent + " lacks the battery for job " + job);
      }
      if (job != WAIT) {
        battery[courier] -= drain[courier][job];
        earned[courier] = pay[job] / takers[job];
      }
    }
    ticksLeft--;
    postJobs();
    Map<String, Step> steps = new HashMap<>();
    for (String agent : actions.keySet()) {
      int courier = NAMES.indexOf(agent);
      boolean goesHome = battery[courier] == 0 || ticksLeft == 0;
      steps.put(agent, new Step(observe(courier), earned[courier], goesHome, false));
    }
    return steps;
  }

  @Override
  public boolean[] actionMask(String agent) {
    int courier = NAMES.indexOf(agent);
    boolean[] allowed = new boolean[JOBS + 1];
    for (int job = 0; job < JOBS; job++) {
      allowed[job] = drain[courier][job] <= battery[courier];
    }
    allowed[WAIT] = true;
    return allowed;
  }

  private void postJobs() {
    Arrays.setAll(pay, job -> random.nextDouble());
    for (int[] drains : drain) {
      Arrays.setAll(drains, job -> 1 + random.nextInt(MAX_DRAIN));
    }
  }

  private double[] observe(int courier) {
    return OBSERVATION
        .newObservationBuilder()
        .set("pay", pay)
        .set("drain", drain[courier])
        .set("battery", battery[courier])
        .set("ticksLeft", ticksLeft)
        .build();
  }
}
