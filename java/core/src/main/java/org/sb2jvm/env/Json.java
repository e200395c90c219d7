package org.sb2jvm.env;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.function.IntToDoubleFunction;
import org.sb2jvm.Field;
import org.sb2jvm.Space;

/** Writes the few replies that are text, as JSON in which Python also reads {@code Infinity}. */
final class Json {
  private Json() {}

  /** Describes each agent as its name, its observation space and its action space. */
  static String agents(List<AgentSlot> slots) {
    List<String> agents = new ArrayList<>();
    for (AgentSlot slot : slots) {
      agents.add(list(quote(slot.name), space(slot.observationSpace), space(slot.actionSpace)));
    }
    return agents.toString();
  }

  static String list(Object... jsonValues) {
    return Arrays.toString(jsonValues);
  }

  static String quote(String text) {
    StringBuilder quoted = new StringBuilder("\"");
    for (char character : text.toCharArray()) {
      if (character < ' ' || character == '"' || character == '\\') {
        quoted.append(String.format("\\u%04x", (int) character));
      } else {
        quoted.append(character);
      }
    }
    return quoted.append('"').toString();
  }

  private static String space(Space space) {
    if (space.parts().isEmpty()) {
      return leaf(space);
    }
    List<String> parts = new ArrayList<>();
    for (Map.Entry<String, Space> part : space.parts().entrySet()) {
      parts.add(list(quote(part.getKey()), space(part.getValue())));
    }
    return list(quote(space.isTuple() ? "TUPLE" : "DICT"), parts);
  }

  private static String leaf(Space space) {
    Field field = space.fields().get(0);
    if (field.dtype() == null) {
      throw new ContractException(
          space + " is a policy's space. Make a simulator's own with the factories of Space");
    }
    return list(
        quote(field.kind().name()),
        quote(field.dtype()),
        Arrays.toString(field.shape()),
        bounds(field.size(), field::low),
        bounds(field.size(), field::high));
  }

  private static String bounds(int size, IntToDoubleFunction bound) {
    double[] values = new double[size];
    Arrays.setAll(values, bound);
    return Arrays.toString(values);
  }
}
