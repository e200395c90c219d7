package org.sb2jvm.engine;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Holds one operator of the graph, parsed from ONNX's {@code NodeProto}. */
final class OnnxNode {
  private static final int INPUT_FIELD = 1;
  private static final int OUTPUT_FIELD = 2;
  private static final int OP_TYPE_FIELD = 4;
  private static final int ATTRIBUTE_FIELD = 5;
  private static final int DOMAIN_FIELD = 7;

  private static final int ATTRIBUTE_NAME_FIELD = 1;
  private static final int ATTRIBUTE_FLOAT_FIELD = 2;
  private static final int ATTRIBUTE_INT_FIELD = 3;
  private static final int ATTRIBUTE_STRING_FIELD = 4;
  private static final int ATTRIBUTE_INTS_FIELD = 8;
  private static final int ATTRIBUTE_TYPE_FIELD = 20;

  private static final int ATTRIBUTE_TYPE_FLOAT = 1;
  private static final int ATTRIBUTE_TYPE_INT = 2;
  private static final int ATTRIBUTE_TYPE_STRING = 3;
  private static final int ATTRIBUTE_TYPE_INTS = 7;

  /**
   * These are the names of the operator's inputs. An optional input that is left out has an empty
   * name.
   */
  final List<String> inputs = new ArrayList<>();

  final List<String> outputs = new ArrayList<>();

  /** This is the operator's name, prefixed with its domain if that is not the standard one. */
  final String operator;

  private final Map<String, Object> attributes = new HashMap<>();

  OnnxNode(ProtoReader node) {
    String type = "";
    String domain = "";
    while (node.nextField()) {
      if (node.fieldNumber() == INPUT_FIELD) {
        inputs.add(node.stringValue());
      } else if (node.fieldNumber() == OUTPUT_FIELD) {
        outputs.add(node.stringValue());
      } else if (node.fieldNumber() == OP_TYPE_FIELD) {
        type = node.stringValue();
      } else if (node.fieldNumber() == ATTRIBUTE_FIELD) {
        readAttribute(node.nestedMessage());
      } else if (node.fieldNumber() == DOMAIN_FIELD) {
        domain = node.stringValue();
      }
    }
    operator = isStandardDomain(domain) ? type : String.join(".", domain, type);
  }

  static boolean isStandardDomain(String domain) {
    return domain.isEmpty() || domain.equals("ai.onnx");
  }

  private void readAttribute(ProtoReader attribute) {
    String name = "";
    long type = 0;
    float real = 0;
    long integer = 0;
    String text = "";
    List<Long> integers = new ArrayList<>();
    while (attribute.nextField()) {
      if (attribute.fieldNumber() == ATTRIBUTE_NAME_FIELD) {
        name = attribute.stringValue();
      } else if (attribute.fieldNumber() == ATTRIBUTE_FLOAT_FIELD) {
        real = attribute.floatValue();
      } else if (attribute.fieldNumber() == ATTRIBUTE_INT_FIELD) {
        integer = attribute.integerValue();
      } else if (attribute.fieldNumber() == ATTRIBUTE_STRING_FIELD) {
        text = attribute.stringValue();
      } else if (attribute.fieldNumber() == ATTRIBUTE_INTS_FIELD) {
        attribute.appendIntegersTo(integers);
      } else if (attribute.fieldNumber() == ATTRIBUTE_TYPE_FIELD) {
        type = attribute.integerValue();
      }
    }
    if (type == ATTRIBUTE_TYPE_FLOAT) {
      attributes.put(name, real);
    } else if (type == ATTRIBUTE_TYPE_INT) {
      attributes.put(name, Shapes.clampToInt(integer));
    } else if (type == ATTRIBUTE_TYPE_STRING) {
      attributes.put(name, text);
    } else {
      attributes.put(name, type == ATTRIBUTE_TYPE_INTS ? Shapes.clampToInt(integers) : null);
    }
  }

  /**
   * Throws if the node's count of inputs lies outside the given range, or if it has an attribute
   * that is not among the known ones.
   */
  void requireInputCountAndKnownAttributes(
      int fewestInputs, int mostInputs, String... knownAttributes) {
    if (inputs.size() < fewestInputs || inputs.size() > mostInputs) {
      throw new UnsupportedModelException("it has " + inputs.size() + " inputs");
    }
    for (String name : attributes.keySet()) {
      if (!Arrays.asList(knownAttributes).contains(name)) {
        throw unsupportedAttributeError(name);
      }
    }
  }

  /** Throws if the node sets the named attribute to anything but its default value. */
  void requireDefaultAttribute(String name, Object standard) {
    if (attributes.containsKey(name) && !standard.equals(attributes.get(name))) {
      throw unsupportedAttributeError(name);
    }
  }

  /**
   * Returns the enum constant that has this operator's name. It avoids {@code valueOf}, whose
   * reflection slows start-up.
   */
  <T extends Enum<T>> T operatorAsEnum(T[] constants) {
    for (T constant : constants) {
      if (constant.name().equals(operator)) {
        return constant;
      }
    }
    throw new UnsupportedModelException("it is not one of the Java engine's operators");
  }

  /** Returns whether the node has the optional input at the given index. */
  boolean hasInput(int input) {
    return input < inputs.size() && !inputs.get(input).isEmpty();
  }

  float floatAttribute(String name, float standard) {
    return typedAttribute(name, Float.class, standard);
  }

  int intAttribute(String name, int standard) {
    return typedAttribute(name, Integer.class, standard);
  }

  int[] intsAttribute(String name, int... standard) {
    return typedAttribute(name, int[].class, standard);
  }

  private <T> T typedAttribute(String name, Class<T> type, T standard) {
    Object value = attributes.getOrDefault(name, standard);
    if (!type.isInstance(value)) {
      throw unsupportedAttributeError(name);
    }
    return type.cast(value);
  }

  UnsupportedModelException unsupportedAttributeError(String attribute) {
    return new UnsupportedModelException("its attribute " + attribute + " is not supported");
  }
}
