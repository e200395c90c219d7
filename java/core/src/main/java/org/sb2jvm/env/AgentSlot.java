package org.sb2jvm.env;

import java.util.ArrayList;
import java.util.List;
import org.sb2jvm.Field;
import org.sb2jvm.Space;

/** One agent's spaces and its latest step. It refuses numbers that do not fit those spaces. */
final class AgentSlot {
  final String name;
  final Space observationSpace;
  final Space actionSpace;
  final int maskSize;

  /** The latest step of this episode, or null before the agent's first observation. */
  Step step;

  /** The mask for the next action, or null if all choices are allowed. */
  boolean[] mask;

  /** This follows "The observation" in a message, and names the agent where there are several. */
  private final String owner;

  private final List<Head> heads = new ArrayList<>();

  AgentSlot(String name, Space observationSpace, Space actionSpace, boolean isOnlyAgent) {
    this.name = name;
    this.observationSpace = observationSpace;
    this.actionSpace = actionSpace;
    owner = isOnlyAgent ? "" : " of " + name;
    if (observationSpace == null || actionSpace == null) {
      throw new ContractException("The observation space or the action space" + owner + " is null");
    }
    int end = 0;
    for (Field field : actionSpace.fields()) {
      if (field.kind() != Field.Kind.BOX) {
        for (int entry = 0; entry < field.size(); entry++) {
          Head head = new Head(field, entry, end);
          heads.add(head);
          end = head.maskEnd;
        }
      }
    }
    maskSize = end;
  }

  boolean isInPlay() {
    return step != null && !step.done();
  }

  void setStep(Step next) {
    double[] observation = next.observation();
    if (observation.length != observationSpace.size()) {
      throw new ContractException(
          String.format(
              "The observation%s has %s numbers, expected %s for %s",
              owner, observation.length, observationSpace.size(), observationSpace));
    }
    requireValues("observation", observation, observationSpace);
    if (!Double.isFinite(next.reward())) {
      throw new ContractException(
          "The reward" + owner + " is " + next.reward() + ", expected a finite number");
    }
    step = next;
    mask = null;
  }

  void setMask(boolean[] allowed) {
    if (allowed == null) {
      return;
    }
    if (allowed.length != maskSize) {
      throw new ContractException(
          String.format(
              "The action mask%s has %s entries, expected %s: one for each choice of %s",
              owner, allowed.length, maskSize, actionSpace));
    }
    for (Head head : heads) {
      if (!head.hasChoice(allowed)) {
        throw new ContractException(
            "The action mask" + owner + " allows no choice for action[" + head.index + "]");
      }
    }
    mask = allowed.clone();
  }

  void requireAction(float[] action) {
    double[] values = new double[action.length];
    for (int i = 0; i < values.length; i++) {
      values[i] = action[i];
    }
    requireValues("action", values, actionSpace);
  }

  /** Returns whether the mask allows an action that fits the space. */
  boolean allows(float[] action) {
    for (Head head : heads) {
      if (mask != null && !mask[head.maskStart + (int) action[head.index] - head.firstChoice]) {
        return false;
      }
    }
    return true;
  }

  /** A Box's bounds are not enforced, since environments overstep them and trainers accept that. */
  private void requireValues(String array, double[] values, Space space) {
    for (Field field : space.fields()) {
      if (field.kind() != Field.Kind.BOX) {
        requireChoices(array, values, field);
      } else if ("uint8".equals(field.dtype())) {
        requirePixels(array, values, field);
      } else {
        requireFinite(array, values, field);
      }
    }
  }

  private void requireChoices(String array, double[] values, Field field) {
    for (int entry = 0; entry < field.size(); entry++) {
      double value = values[field.offset() + entry];
      if (value != (int) value || value < field.low(entry) || value > field.high(entry)) {
        String range = "from " + (int) field.low(entry) + " to " + (int) field.high(entry);
        throw wrongValue(array, field, entry, value, "a whole number " + range);
      }
    }
  }

  private void requirePixels(String array, double[] values, Field field) {
    for (int entry = 0; entry < field.size(); entry++) {
      double value = values[field.offset() + entry];
      if (value != ((int) value & 0xFF)) {
        throw wrongValue(array, field, entry, value, "a whole number from 0 to 255");
      }
    }
  }

  private void requireFinite(String array, double[] values, Field field) {
    for (int entry = 0; entry < field.size(); entry++) {
      double value = values[field.offset() + entry];
      if (!Float.isFinite((float) value)) {
        throw wrongValue(array, field, entry, value, "a finite number in the range of a float");
      }
    }
  }

  private ContractException wrongValue(
      String array, Field field, int entry, double value, String expected) {
    String inField = field.name().isEmpty() ? "" : ", in field " + field.name() + ",";
    return new ContractException(
        String.format(
            "%s[%s]%s%s is %s, expected %s",
            array, field.offset() + entry, owner, inField, value, expected));
  }

  /** One discrete entry of the action, and the place of its choices in the mask. */
  private static final class Head {
    final int index;
    final int firstChoice;
    final int maskStart;
    final int maskEnd;

    Head(Field field, int entry, int maskStart) {
      index = field.offset() + entry;
      firstChoice = (int) field.low(entry);
      this.maskStart = maskStart;
      maskEnd = maskStart + (int) field.high(entry) - firstChoice + 1;
    }

    boolean hasChoice(boolean[] allowed) {
      for (int i = maskStart; i < maskEnd; i++) {
        if (allowed[i]) {
          return true;
        }
      }
      return false;
    }
  }
}
