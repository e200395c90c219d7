package org.sb2jvm.env;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.function.IntToDoubleFunction;
import org.sb2jvm.Field;
import org.sb2jvm.Space;

/**
 * Writes the JVM's text replies to Python as JSON. They may contain {@code Infinity}, which
 * Python's parser accepts.
 */
final class JsonWriter {
  private JsonWriter() {}

  /** Returns a JSON list that gives each agent's name, observation space and action space. */
  static String agentsToJson(List<CheckedAgent> checkedAgents) {
    List<String> agents = new ArrayList<>();
    for (CheckedAgent checkedAgent : checkedAgents) {
      agents.add(
          jsonArray(
              jsonString(checkedAgent.name),
              spaceToJson(checkedAgent.observationSpace),
              spaceToJson(checkedAgent.actionSpace)));
    }
    return agents.toString();
  }

  static String jsonArray(Object... jsonValues) {
    return Arrays.toString(jsonValues);
  }

  static String jsonString(String text) {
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

  private static String spaceToJson(Space space) {
    if (space.parts().isEmpty()) {
      return singleFieldSpaceToJson(space);
    }
    List<String> parts = new ArrayList<>();
    for (Map.Entry<String, Space> part : space.parts().entrySet()) {
      parts.add(jsonArray(jsonString(part.getKey()), spaceToJson(part.getValue())));
    }
    return jsonArray(jsonString(space.isTuple() ? "TUPLE" : "DICT"), parts);
  }

  private static String singleFieldSpaceToJson(Space space) {
    Field field = space.fields().get(0);
    if (field.dtype() == null) {
      throw new SimulatorContractException(
          space + " is a policy's space. Make a simulator's own with the factories of Space");
    }
    return jsonArray(
        jsonString(field.kind().name()),
        jsonString(field.dtype()),
        Arrays.toString(field.shape()),
        boundsToJson(field.size(), field::low),
        boundsToJson(field.size(), field::high));
  }

  private static String boundsToJson(int size, IntToDoubleFunction bound) {
    double[] values = new double[size];
    Arrays.setAll(values, bound);
    return Arrays.toString(values);
  }
}
