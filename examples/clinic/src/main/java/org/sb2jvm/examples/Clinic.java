package org.sb2jvm.examples;

import java.util.SplittableRandom;
import org.sb2jvm.Space;
import org.sb2jvm.env.Agent;
import org.sb2jvm.env.Simulation;
import org.sb2jvm.env.Step;
import umontreal.ssj.simevents.Event;
import umontreal.ssj.simevents.Simulator;

/**
 * Simulates a day at a walk-in clinic with the discrete-event library SSJ, which runs its own event
 * loop.
 *
 * <p>More patients arrive than the rooms can hold. Whenever one finds a free room, the agent sees
 * the visit's benefit and length, and admits the patient (1) or refers them elsewhere (0).
 */
public final class Clinic implements Simulation {
  private static final int ROOMS = 4;
  private static final double DAY = 10;
  private static final double ARRIVALS_PER_HOUR = 12;
  private static final double LONGEST_VISIT = 2;
  private static final Space OBSERVATION = Space.box(0, 1, 4);

  @Override
  public Space observationSpace() {
    return OBSERVATION;
  }

  @Override
  public Space actionSpace() {
    return Space.discrete(2);
  }

  @Override
  public Step run(long seed, Agent agent) {
    return new Day(seed, agent).run();
  }

  /**
   * Simulates one day of the clinic. Each day has its own SSJ simulator, not the static one, so
   * that many can share a JVM.
   */
  private static final class Day {
    private final Simulator simulator = new Simulator();
    private final SplittableRandom random;
    private final Agent agent;
    private int freeRooms = ROOMS;
    private double earnedSinceDecision;

    Day(long seed, Agent agent) {
      this.agent = agent;
      random = new SplittableRandom(seed);
    }

    Step run() {
      simulator.init();
      after(0, this::arrive);
      after(DAY, simulator::stop);
      simulator.start();
      return new Step(observe(0, 0), earnedSinceDecision, true, false);
    }

    private void arrive() {
      after(-Math.log(1 - random.nextDouble()) / ARRIVALS_PER_HOUR, this::arrive);
      double benefit = random.nextDouble();
      double hours = random.nextDouble(LONGEST_VISIT);
      if (freeRooms == 0) {
        return;
      }
      float[] action = agent.decide(observe(benefit, hours), earnedSinceDecision);
      earnedSinceDecision = 0;
      if (action[0] == 1) {
        earnedSinceDecision = benefit;
        freeRooms--;
        after(hours, () -> freeRooms++);
      }
    }

    private double[] observe(double benefit, double hours) {
      return new double[] {
        benefit, hours / LONGEST_VISIT, (double) freeRooms / ROOMS, simulator.time() / DAY
      };
    }

    private void after(double hours, Runnable action) {
      new Event(simulator) {
        @Override
        public void actions() {
          action.run();
        }
      }.schedule(hours);
    }
  }
}
