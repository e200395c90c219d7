package org.sb2jvm.env;

import java.util.ArrayList;
import java.util.List;
import org.sb2jvm.Field;
import org.sb2jvm.Space;

/**
 * Holds one agent's spaces, latest step and action mask. It refuses observations and actions that
 * do not fit those spaces.
 */
final class CheckedAgent {
  final String name;
  final Space observationSpace;
  final Space actionSpace;
  final int maskSize;

  /** This is the agent's latest step in this episode, or null before its first observation. */
  Step step;

  /** This is the mask for the agent's next action, or null if all choices are allowed. */
  boolean[] mask;

  /**
   * This text, such as " of red", names the agent in error messages. It is empty if the simulator
   * has only one agent.
   */
  private final String agentSuffix;

  private final List<DiscreteActionEntry> heads = new ArrayList<>();

  CheckedAgent(String name, Space observationSpace, Space actionSpace, boolean isOnlyAgent) {
    this.name = name;
    this.observationSpace = observationSpace;
    this.actionSpace = actionSpace;
    agentSuffix = isOnlyAgent ? "" : " of " + name;
    if (observationSpace == null || actionSpace == null) {
      throw new SimulatorContractException(
          "The observation space or the action space" + agentSuffix + " is null");
    }
    int end = 0;
    for (Field field : actionSpace.fields()) {
      if (field.kind() != Field.Kind.BOX) {
        for (int entry = 0; entry < field.size(); entry++) {
          DiscreteActionEntry head = new DiscreteActionEntry(field, entry, end);
          heads.add(head);
          end = head.maskEnd;
        }
      }
    }
    maskSize = end;
  }

  boolean isActiveInEpisode() {
    return step != null && !step.done();
  }

  void checkAndStoreStep(Step next) {
    double[] observation = next.observation();
    if (observation.length != observationSpace.size()) {
      throw new SimulatorContractException(
          String.format(
              "The observation%s has %s numbers, expected %s for %s",
              agentSuffix, observation.length, observationSpace.size(), observationSpace));
    }
    requireValuesFitSpace("observation", observation, observationSpace);
    if (!Double.isFinite(next.reward())) {
      throw new SimulatorContractException(
          "The reward" + agentSuffix + " is " + next.reward() + ", expected a finite number");
    }
    step = next;
    mask = null;
  }

  void checkAndStoreMask(boolean[] allowed) {
    if (allowed == null) {
      return;
    }
    if (allowed.length != maskSize) {
      throw new SimulatorContractException(
          String.format(
              "The action mask%s has %s entries, expected %s: one for each choice of %s",
              agentSuffix, allowed.length, maskSize, actionSpace));
    }
    for (DiscreteActionEntry head : heads) {
      if (!head.hasAllowedChoice(allowed)) {
        throw new SimulatorContractException(
            "The action mask" + agentSuffix + " allows no choice for action[" + head.index + "]");
      }
    }
    mask = allowed.clone();
  }

  void requireValidAction(float[] action) {
    double[] values = new double[action.length];
    for (int i = 0; i < values.length; i++) {
      values[i] = action[i];
    }
    requireValuesFitSpace("action", values, actionSpace);
  }

  /**
   * Returns whether the agent's current action mask allows an action, which must already fit the
   * action space.
   */
  boolean maskAllowsAction(float[] action) {
    for (DiscreteActionEntry head : heads) {
      if (mask != null && !mask[head.maskStart + (int) action[head.index] - head.firstChoice]) {
        return false;
      }
    }
    return true;
  }

  /**
   * Throws if an observation or action holds a value that its space rules out. A Box's bounds are
   * not enforced, since environments overstep them and trainers accept that.
   */
  private void requireValuesFitSpace(String array, double[] values, Space space) {
    for (Field field : space.fields()) {
      if (field.kind() != Field.Kind.BOX) {
        requireDiscreteValuesInRange(array, values, field);
      } else if ("uint8".equals(field.dtype())) {
        requireBytePixels(array, values, field);
      } else {
        requireFinite(array, values, field);
      }
    }
  }

  private void requireDiscreteValuesInRange(String array, double[] values, Field field) {
    for (int entry = 0; entry < field.size(); entry++) {
      double value = values[field.offset() + entry];
      if (value != (int) value || value < field.low(entry) || value > field.high(entry)) {
        String range = "from " + (int) field.low(entry) + " to " + (int) field.high(entry);
        throw wrongValueError(array, field, entry, value, "a whole number " + range);
      }
    }
  }

  private void requireBytePixels(String array, double[] values, Field field) {
    for (int entry = 0; entry < field.size(); entry++) {
      double value = values[field.offset() + entry];
      if (value != ((int) value & 0xFF)) {
        throw wrongValueError(array, field, entry, value, "a whole number from 0 to 255");
      }
    }
  }

  private void requireFinite(String array, double[] values, Field field) {
    for (int entry = 0; entry < field.size(); entry++) {
      double value = values[field.offset() + entry];
      if (!Float.isFinite((float) value)) {
        throw wrongValueError(
            array, field, entry, value, "a finite number in the range of a float");
      }
    }
  }

  private SimulatorContractException wrongValueError(
      String array, Field field, int entry, double value, String expected) {
    String inField = field.name().isEmpty() ? "" : ", in field " + field.name() + ",";
    return new SimulatorContractException(
        String.format(
            "%s[%s]%s%s is %s, expected %s",
            array, field.offset() + entry, agentSuffix, inField, value, expected));
  }

  /** Describes one discrete entry of the action, and where its choices lie in the action mask. */
  private static final class DiscreteActionEntry {
    final int index;
    final int firstChoice;
    final int maskStart;
    final int maskEnd;

    DiscreteActionEntry(Field field, int entry, int maskStart) {
      index = field.offset() + entry;
      firstChoice = (int) field.low(entry);
      this.maskStart = maskStart;
      maskEnd = maskStart + (int) field.high(entry) - firstChoice + 1;
    }

    boolean hasAllowedChoice(boolean[] allowed) {
      for (int i = maskStart; i < maskEnd; i++) {
        if (allowed[i]) {
          return true;
        }
      }
      return false;
    }
  }
}
