package org.sb2jvm;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.Base64;
import java.util.Collections;
import java.util.List;
import java.util.Map;

/** Typed access to the metadata keys that share a prefix. A bad value is refused by its key. */
final class Keys {
  private final Map<String, String> values;
  private final String prefix;

  Keys(Map<String, String> values) {
    this(values, "sb2jvm.");
  }

  private Keys(Map<String, String> values, String prefix) {
    this.values = values;
    this.prefix = prefix;
  }

  Keys section(String name) {
    return new Keys(values, prefix.concat(name).concat("."));
  }

  boolean has(String key) {
    return values.containsKey(prefix.concat(key));
  }

  String text(String key) {
    String value = values.get(prefix.concat(key));
    if (value == null) {
      throw new PolicyException("its metadata lacks " + prefix + key + "; export it again");
    }
    return value;
  }

  boolean flag(String key) {
    String value = text(key);
    if (!value.equals("true") && !value.equals("false")) {
      throw invalid(key, "true or false");
    }
    return value.equals("true");
  }

  /** Reads the keys {@code name.0}, {@code name.1} and so on, up to the first that is absent. */
  List<String> numbered(String name) {
    Keys section = section(name);
    List<String> texts = new ArrayList<>();
    while (section.has(Integer.toString(texts.size()))) {
      texts.add(section.text(Integer.toString(texts.size())));
    }
    return Collections.unmodifiableList(texts);
  }

  double number(String key) {
    try {
      return Double.parseDouble(text(key));
    } catch (NumberFormatException e) {
      throw invalid(key, "a number");
    }
  }

  String[] list(String key) {
    String value = text(key);
    return value.isEmpty() ? new String[0] : value.split(",", -1);
  }

  /** Reads a list of {@code first:second} entries. */
  String[][] pairs(String key) {
    String[] entries = list(key);
    String[][] pairs = new String[entries.length][];
    for (int i = 0; i < entries.length; i++) {
      pairs[i] = entries[i].split(":", -1);
      if (pairs[i].length != 2) {
        throw invalid(key, "pairs joined by a colon");
      }
    }
    return pairs;
  }

  int count(String key) {
    return count(key, text(key));
  }

  /** Reads one part of the key's value as a count. */
  int count(String key, String part) {
    int count;
    try {
      count = Integer.parseInt(part);
    } catch (NumberFormatException e) {
      count = -1;
    }
    if (count < 0) {
      throw invalid(key, "whole numbers from 0");
    }
    return count;
  }

  float[] numbers(String key) {
    String[] entries = list(key);
    float[] numbers = new float[entries.length];
    try {
      for (int i = 0; i < entries.length; i++) {
        numbers[i] = Float.parseFloat(entries[i]);
      }
    } catch (NumberFormatException e) {
      throw invalid(key, "numbers");
    }
    return numbers;
  }

  /** Reads a table that is stored as base64 of little-endian float32. */
  float[][] table(String key, int rows, int width) {
    String expected = "base64 of " + rows + " rows of " + width + " floats";
    byte[] bytes;
    try {
      bytes = Base64.getDecoder().decode(text(key));
    } catch (IllegalArgumentException e) {
      throw invalid(key, expected);
    }
    if (bytes.length != (long) rows * width * Float.BYTES) {
      throw invalid(key, expected);
    }
    FloatBuffer floats = ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN).asFloatBuffer();
    float[][] table = new float[rows][width];
    for (float[] row : table) {
      floats.get(row);
    }
    return table;
  }

  PolicyException invalid(String key, String expected) {
    String value = text(key);
    String found = value.length() > 60 ? value.substring(0, 60) + "..." : value;
    return new PolicyException(
        String.format(
            "its metadata has %s%s=\"%s\", expected %s; export it again",
            prefix, key, found, expected));
  }
}
