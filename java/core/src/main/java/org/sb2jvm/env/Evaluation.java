package org.sb2jvm.env;

import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.sb2jvm.Field;
import org.sb2jvm.ObservationCheck;
import org.sb2jvm.Policy;
import org.sb2jvm.PolicyRunner;
import org.sb2jvm.Space;

/**
 * Plays a policy's deterministic actions in a simulator, and gives each episode's return.
 *
 * <p>Episode {@code k} starts with {@code reset(seed + k)}, as in Python's {@code evaluate}. The
 * simulator is left open. Each method throws {@link IllegalArgumentException} if the spaces do not
 * fit the policy's, and {@link IllegalStateException} if the simulator returns what its spaces rule
 * out, or if an episode has not ended after a million steps.
 */
public final class Evaluation {
  private static final int MAX_STEPS = 1_000_000;

  private final Policy policy;
  private final CheckedEnvironment environment;
  private final boolean sample;
  private final long maxSteps;

  /** The check that gets each observation, or null. */
  private final ObservationCheck check;

  Evaluation(
      Policy policy,
      CheckedEnvironment environment,
      boolean sample,
      long maxSteps,
      ObservationCheck check) {
    this.policy = policy;
    this.environment = environment;
    this.sample = sample;
    this.maxSteps = maxSteps;
    this.check = check;
    for (AgentSlot slot : environment.slots) {
      requireFit("observation", slot.observationSpace, policy.observationSpace(), false);
      requireFit("action", slot.actionSpace, policy.actionSpace(), true);
    }
  }

  /** Returns the sum of the rewards of each episode. */
  public static double[] returns(Policy policy, Environment environment, int episodes, long seed) {
    return returns(policy, new SingleAgentAdapter(environment), episodes, seed);
  }

  /** Returns the sum of the rewards of each run. */
  public static double[] returns(Policy policy, Simulation simulation, int episodes, long seed) {
    SimulationAdapter adapter = new SimulationAdapter(simulation);
    try {
      return returns(policy, adapter, episodes, seed);
    } finally {
      adapter.abandonEpisode();
    }
  }

  /** Lets all agents follow the policy, and returns the mean of their returns in each episode. */
  public static double[] returns(
      Policy policy, ParallelEnvironment environment, int episodes, long seed) {
    if (episodes < 1) {
      throw new IllegalArgumentException("Expected at least 1 episode, found " + episodes);
    }
    Evaluation evaluation =
        new Evaluation(policy, new CheckedEnvironment(environment), false, MAX_STEPS, null);
    double[] returns = new double[episodes];
    for (int episode = 0; episode < episodes; episode++) {
      returns[episode] = evaluation.play(seed + episode).meanReturn;
    }
    return returns;
  }

  Episode play(long seed) {
    environment.reset(seed);
    Map<String, Agent> agents = new HashMap<>();
    double total = 0;
    long steps = 0;
    while (environment.isRunning()) {
      if (steps++ == maxSteps) {
        throw new ContractException(
            "The episode with the seed " + seed + " has not ended after " + maxSteps + " steps");
      }
      Map<String, float[]> actions = new LinkedHashMap<>();
      boolean allowed = true;
      for (AgentSlot slot : environment.slots) {
        if (slot.isInPlay()) {
          if (!agents.containsKey(slot.name)) {
            // The upper half of the seed gives each agent a random stream of its own.
            PolicyRunner runner = policy.newRunner(seed + ((long) agents.size() << 32));
            agents.put(slot.name, new PolicyAgent(runner, sample));
          }
          float[] action = decide(agents.get(slot.name), slot);
          actions.put(slot.name, action);
          allowed &= slot.allows(action);
        }
      }
      total += step(actions, allowed);
    }
    return new Episode(total / agents.size(), steps);
  }

  private double step(Map<String, float[]> actions, boolean allowed) {
    try {
      return environment.step(actions);
    } catch (RuntimeException e) {
      if (allowed) {
        throw e;
      }
      throw new IllegalStateException(
          "The policy ignores the simulator's mask, and chose a forbidden action."
              + " Train it with an algorithm that reads masks, such as MaskablePPO",
          e);
    }
  }

  private float[] decide(Agent agent, AgentSlot slot) {
    if (check != null) {
      check.add(slot.step.observation());
    }
    return agent.decide(slot.step.observation(), slot.step.reward(), slot.mask);
  }

  /** The bounds of an observed Box may differ, since they change no action. */
  private static void requireFit(String role, Space found, Space expected, boolean boxBounds) {
    List<Field> fields = found.fields();
    boolean fits = fields.size() == expected.fields().size();
    for (int i = 0; fits && i < fields.size(); i++) {
      Field field = fields.get(i);
      Field wanted = expected.fields().get(i);
      if (field.kind() == Field.Kind.BOX && !boxBounds) {
        fits =
            wanted.kind() == Field.Kind.BOX
                && field.name().equals(wanted.name())
                && Arrays.equals(field.shape(), wanted.shape());
      } else {
        fits = field.equals(wanted);
      }
    }
    if (!fits) {
      throw new IllegalArgumentException(
          "The simulator's " + role + " space is " + found + ", but the policy's is " + expected);
    }
  }

  /** The outcome of one episode. */
  static final class Episode {
    final double meanReturn;
    final long length;

    Episode(double meanReturn, long length) {
      this.meanReturn = meanReturn;
      this.length = length;
    }
  }
}
