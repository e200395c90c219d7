package org.sb2jvm.env;

import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;

/**
 * Steps a simulator, checks all that it returns, and keeps each agent's latest results. Training
 * and {@link Evaluation} both go through this class, so they see the same episodes.
 */
final class CheckedEnvironment {
  final List<CheckedAgent> checkedAgents = new ArrayList<>();

  private final ParallelEnvironment simulator;
  private final List<String> agents;

  CheckedEnvironment(ParallelEnvironment simulator) {
    this.simulator = simulator;
    agents = simulator.agents();
    if (agents == null || agents.isEmpty() || new HashSet<>(agents).size() < agents.size()) {
      throw new SimulatorContractException(
          "agents returned " + agents + ", expected distinct names");
    }
    for (String agent : agents) {
      checkedAgents.add(
          new CheckedAgent(
              agent,
              simulator.observationSpace(agent),
              simulator.actionSpace(agent),
              agents.size() == 1));
    }
  }

  /** Returns whether the episode is still running, which it is while any agent is active. */
  boolean isEpisodeRunning() {
    for (CheckedAgent checkedAgent : checkedAgents) {
      if (checkedAgent.isActiveInEpisode()) {
        return true;
      }
    }
    return false;
  }

  void reset(long seed) {
    Map<String, double[]> observations = simulator.reset(seed);
    requireKnownAgents("reset", observations);
    for (CheckedAgent checkedAgent : checkedAgents) {
      checkedAgent.step = null;
      checkedAgent.mask = null;
      double[] observation = observations.get(checkedAgent.name);
      if (observation != null) {
        checkedAgent.checkAndStoreStep(new Step(observation, 0, false, false));
      }
    }
    if (!isEpisodeRunning()) {
      throw new SimulatorContractException("reset returned no observation");
    }
    readActionMasks();
  }

  /**
   * Steps the simulator with the actions of the active agents, and returns the sum of their
   * rewards.
   */
  double step(Map<String, float[]> actions) {
    Map<String, Step> steps = simulator.step(actions);
    requireKnownAgents("step", steps);
    double rewards = 0;
    for (CheckedAgent checkedAgent : checkedAgents) {
      Step step = steps.get(checkedAgent.name);
      if (checkedAgent.isActiveInEpisode()) {
        if (step == null) {
          throw new SimulatorContractException(
              "step returned no Step for " + checkedAgent.name + ", which acted");
        }
        checkedAgent.checkAndStoreStep(step);
        rewards += step.reward();
      } else if (step != null) {
        if (checkedAgent.step != null || step.done()) {
          throw new SimulatorContractException(
              "step returned a Step for "
                  + checkedAgent.name
                  + ", which is out of play in this episode");
        }
        checkedAgent.checkAndStoreStep(new Step(step.observation(), 0, false, false));
      }
    }
    readActionMasks();
    return rewards;
  }

  /** Ends the episode of each active agent with no reward, without stepping the simulator. */
  void terminateActiveAgents() {
    for (CheckedAgent checkedAgent : checkedAgents) {
      if (checkedAgent.isActiveInEpisode()) {
        checkedAgent.checkAndStoreStep(new Step(checkedAgent.step.observation(), 0, true, false));
      }
    }
  }

  void close() {
    simulator.close();
  }

  private void readActionMasks() {
    for (CheckedAgent checkedAgent : checkedAgents) {
      if (checkedAgent.isActiveInEpisode()) {
        checkedAgent.checkAndStoreMask(simulator.actionMask(checkedAgent.name));
      }
    }
  }

  private void requireKnownAgents(String method, Map<String, ?> results) {
    if (results == null) {
      throw new SimulatorContractException(method + " returned null");
    }
    int known = 0;
    for (CheckedAgent checkedAgent : checkedAgents) {
      if (results.containsKey(checkedAgent.name)) {
        known++;
      }
    }
    if (known < results.size()) {
      throw new SimulatorContractException(
          method + " returned results for " + results.keySet() + ", but the agents are " + agents);
    }
  }
}
