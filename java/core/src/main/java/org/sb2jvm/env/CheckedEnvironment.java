package org.sb2jvm.env;

import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;

/**
 * Steps a simulator, checks all that it returns, and keeps the results in a slot for each agent.
 * Training and {@link Evaluation} both go through this class, so they see the same episodes.
 */
final class CheckedEnvironment {
  final List<AgentSlot> slots = new ArrayList<>();

  private final ParallelEnvironment simulator;
  private final List<String> agents;

  CheckedEnvironment(ParallelEnvironment simulator) {
    this.simulator = simulator;
    agents = simulator.agents();
    if (agents == null || agents.isEmpty() || new HashSet<>(agents).size() < agents.size()) {
      throw new ContractException("agents returned " + agents + ", expected distinct names");
    }
    for (String agent : agents) {
      slots.add(
          new AgentSlot(
              agent,
              simulator.observationSpace(agent),
              simulator.actionSpace(agent),
              agents.size() == 1));
    }
  }

  /** Returns whether any agent is in play. */
  boolean isRunning() {
    for (AgentSlot slot : slots) {
      if (slot.isInPlay()) {
        return true;
      }
    }
    return false;
  }

  void reset(long seed) {
    Map<String, double[]> observations = simulator.reset(seed);
    requireKnownAgents("reset", observations);
    for (AgentSlot slot : slots) {
      slot.step = null;
      slot.mask = null;
      double[] observation = observations.get(slot.name);
      if (observation != null) {
        slot.setStep(new Step(observation, 0, false, false));
      }
    }
    if (!isRunning()) {
      throw new ContractException("reset returned no observation");
    }
    readMasks();
  }

  /** Takes a step with the actions of the agents in play, and returns the sum of their rewards. */
  double step(Map<String, float[]> actions) {
    Map<String, Step> steps = simulator.step(actions);
    requireKnownAgents("step", steps);
    double rewards = 0;
    for (AgentSlot slot : slots) {
      Step step = steps.get(slot.name);
      if (slot.isInPlay()) {
        if (step == null) {
          throw new ContractException("step returned no Step for " + slot.name + ", which acted");
        }
        slot.setStep(step);
        rewards += step.reward();
      } else if (step != null) {
        if (slot.step != null || step.done()) {
          throw new ContractException(
              "step returned a Step for " + slot.name + ", which is out of play in this episode");
        }
        slot.setStep(new Step(step.observation(), 0, false, false));
      }
    }
    readMasks();
    return rewards;
  }

  /** Ends the episode of each agent in play, with no reward, and without asking the simulator. */
  void terminate() {
    for (AgentSlot slot : slots) {
      if (slot.isInPlay()) {
        slot.setStep(new Step(slot.step.observation(), 0, true, false));
      }
    }
  }

  void close() {
    simulator.close();
  }

  private void readMasks() {
    for (AgentSlot slot : slots) {
      if (slot.isInPlay()) {
        slot.setMask(simulator.actionMask(slot.name));
      }
    }
  }

  private void requireKnownAgents(String method, Map<String, ?> results) {
    if (results == null) {
      throw new ContractException(method + " returned null");
    }
    int known = 0;
    for (AgentSlot slot : slots) {
      if (results.containsKey(slot.name)) {
        known++;
      }
    }
    if (known < results.size()) {
      throw new ContractException(
          method + " returned results for " + results.keySet() + ", but the agents are " + agents);
    }
  }
}
