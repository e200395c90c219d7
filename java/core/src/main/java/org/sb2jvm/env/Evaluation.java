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
  private static final int MAX_STEPS_PER_EPISODE = 1_000_000;

  private final Policy policy;
  private final CheckedEnvironment environment;
  private final boolean sample;
  private final long maxSteps;

  /**
   * This check receives each observation that the policy sees, or is null if observations are not
   * checked.
   */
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
    for (CheckedAgent checkedAgent : environment.checkedAgents) {
      requireMatchingSpace(
          "observation", checkedAgent.observationSpace, policy.observationSpace(), false);
      requireMatchingSpace("action", checkedAgent.actionSpace, policy.actionSpace(), true);
    }
  }

  /** Plays the policy in the environment, and returns the sum of the rewards of each episode. */
  public static double[] returns(Policy policy, Environment environment, int episodes, long seed) {
    return returns(policy, new SingleAgentAdapter(environment), episodes, seed);
  }

  /** Plays the policy in the simulation, and returns the sum of the rewards of each episode. */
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
        new Evaluation(
            policy, new CheckedEnvironment(environment), false, MAX_STEPS_PER_EPISODE, null);
    double[] returns = new double[episodes];
    for (int episode = 0; episode < episodes; episode++) {
      returns[episode] = evaluation.playEpisode(seed + episode).meanReturn;
    }
    return returns;
  }

  EpisodeResult playEpisode(long seed) {
    environment.reset(seed);
    Map<String, Agent> agents = new HashMap<>();
    double total = 0;
    long steps = 0;
    while (environment.isEpisodeRunning()) {
      if (steps++ == maxSteps) {
        throw new SimulatorContractException(
            "The episode with the seed " + seed + " has not ended after " + maxSteps + " steps");
      }
      Map<String, float[]> actions = new LinkedHashMap<>();
      boolean allowed = true;
      for (CheckedAgent checkedAgent : environment.checkedAgents) {
        if (checkedAgent.isActiveInEpisode()) {
          if (!agents.containsKey(checkedAgent.name)) {
            // Each agent's index is added to the upper half of the seed, which gives every agent a
            // random stream of its own.
            PolicyRunner runner = policy.newRunner(seed + ((long) agents.size() << 32));
            agents.put(checkedAgent.name, new PolicyAgent(runner, sample));
          }
          float[] action = chooseAction(agents.get(checkedAgent.name), checkedAgent);
          actions.put(checkedAgent.name, action);
          allowed &= checkedAgent.maskAllowsAction(action);
        }
      }
      total += stepEnvironment(actions, allowed);
    }
    return new EpisodeResult(total / agents.size(), steps);
  }

  private double stepEnvironment(Map<String, float[]> actions, boolean allowed) {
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

  private float[] chooseAction(Agent agent, CheckedAgent checkedAgent) {
    if (check != null) {
      check.add(checkedAgent.step.observation());
    }
    return agent.decide(
        checkedAgent.step.observation(), checkedAgent.step.reward(), checkedAgent.mask);
  }

  /**
   * Throws unless the simulator's space matches the policy's. The bounds of a Box in the
   * observation may differ, since they change no action.
   */
  private static void requireMatchingSpace(
      String role, Space found, Space expected, boolean boxBounds) {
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

  /** Holds an episode's length and its return, averaged over the agents. */
  static final class EpisodeResult {
    final double meanReturn;
    final long length;

    EpisodeResult(double meanReturn, long length) {
      this.meanReturn = meanReturn;
      this.length = length;
    }
  }
}
