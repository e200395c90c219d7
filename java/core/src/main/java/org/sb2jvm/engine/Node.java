package org.sb2jvm.engine;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** One operator of the graph, as ONNX's {@code NodeProto} states it. */
final class Node {
  private static final int INPUT = 1;
  private static final int OUTPUT = 2;
  private static final int OP_TYPE = 4;
  private static final int ATTRIBUTE = 5;
  private static final int DOMAIN = 7;

  private static final int ATTRIBUTE_NAME = 1;
  private static final int ATTRIBUTE_FLOAT = 2;
  private static final int ATTRIBUTE_INT = 3;
  private static final int ATTRIBUTE_STRING = 4;
  private static final int ATTRIBUTE_INTS = 8;
  private static final int ATTRIBUTE_TYPE = 20;

  private static final int TYPE_FLOAT = 1;
  private static final int TYPE_INT = 2;
  private static final int TYPE_STRING = 3;
  private static final int TYPE_INTS = 7;

  /** These are the names of the inputs. An optional input that is left out has an empty name. */
  final List<String> inputs = new ArrayList<>();

  final List<String> outputs = new ArrayList<>();

  /** This is the operator's name, prefixed with its domain if that is not the standard one. */
  final String operator;

  private final Map<String, Object> attributes = new HashMap<>();

  Node(ProtoReader node) {
    String type = "";
    String domain = "";
    while (node.next()) {
      if (node.field() == INPUT) {
        inputs.add(node.text());
      } else if (node.field() == OUTPUT) {
        outputs.add(node.text());
      } else if (node.field() == OP_TYPE) {
        type = node.text();
      } else if (node.field() == ATTRIBUTE) {
        readAttribute(node.message());
      } else if (node.field() == DOMAIN) {
        domain = node.text();
      }
    }
    operator = isStandard(domain) ? type : String.join(".", domain, type);
  }

  static boolean isStandard(String domain) {
    return domain.isEmpty() || domain.equals("ai.onnx");
  }

  private void readAttribute(ProtoReader attribute) {
    String name = "";
    long type = 0;
    float real = 0;
    long integer = 0;
    String text = "";
    List<Long> integers = new ArrayList<>();
    while (attribute.next()) {
      if (attribute.field() == ATTRIBUTE_NAME) {
        name = attribute.text();
      } else if (attribute.field() == ATTRIBUTE_FLOAT) {
        real = attribute.real();
      } else if (attribute.field() == ATTRIBUTE_INT) {
        integer = attribute.integer();
      } else if (attribute.field() == ATTRIBUTE_STRING) {
        text = attribute.text();
      } else if (attribute.field() == ATTRIBUTE_INTS) {
        attribute.addIntegers(integers);
      } else if (attribute.field() == ATTRIBUTE_TYPE) {
        type = attribute.integer();
      }
    }
    if (type == TYPE_FLOAT) {
      attributes.put(name, real);
    } else if (type == TYPE_INT) {
      attributes.put(name, Shapes.saturate(integer));
    } else if (type == TYPE_STRING) {
      attributes.put(name, text);
    } else {
      attributes.put(name, type == TYPE_INTS ? Shapes.saturate(integers) : null);
    }
  }

  /** Refuses a node with a count of inputs outside the range, or with any other attribute. */
  void expect(int fewestInputs, int mostInputs, String... knownAttributes) {
    if (inputs.size() < fewestInputs || inputs.size() > mostInputs) {
      throw new UnsupportedModelException("it has " + inputs.size() + " inputs");
    }
    for (String name : attributes.keySet()) {
      if (!Arrays.asList(knownAttributes).contains(name)) {
        throw unsupported(name);
      }
    }
  }

  /** Refuses a node that sets the attribute to anything but its default. */
  void expectDefault(String name, Object standard) {
    if (attributes.containsKey(name) && !standard.equals(attributes.get(name))) {
      throw unsupported(name);
    }
  }

  /**
   * Returns the enum constant that has this operator's name. It avoids {@code valueOf}, whose
   * reflection slows start-up.
   */
  <T extends Enum<T>> T operatorIn(T[] constants) {
    for (T constant : constants) {
      if (constant.name().equals(operator)) {
        return constant;
      }
    }
    throw new UnsupportedModelException("it is not one of the Java engine's operators");
  }

  /** Tells whether the optional input is given. */
  boolean has(int input) {
    return input < inputs.size() && !inputs.get(input).isEmpty();
  }

  float real(String name, float standard) {
    return attribute(name, Float.class, standard);
  }

  int integer(String name, int standard) {
    return attribute(name, Integer.class, standard);
  }

  int[] integers(String name, int... standard) {
    return attribute(name, int[].class, standard);
  }

  private <T> T attribute(String name, Class<T> type, T standard) {
    Object value = attributes.getOrDefault(name, standard);
    if (!type.isInstance(value)) {
      throw unsupported(name);
    }
    return type.cast(value);
  }

  UnsupportedModelException unsupported(String attribute) {
    return new UnsupportedModelException("its attribute " + attribute + " is not supported");
  }
}
