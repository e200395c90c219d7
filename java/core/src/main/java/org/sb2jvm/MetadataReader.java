package org.sb2jvm;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.Base64;
import java.util.Collections;
import java.util.List;
import java.util.Map;

/**
 * Reads typed values from the keys of an export's metadata that share a prefix. The error for a bad
 * value names its key.
 */
final class MetadataReader {
  private final Map<String, String> values;
  private final String prefix;

  MetadataReader(Map<String, String> values) {
    this(values, "sb2jvm.");
  }

  private MetadataReader(Map<String, String> values, String prefix) {
    this.values = values;
    this.prefix = prefix;
  }

  MetadataReader withPrefix(String name) {
    return new MetadataReader(values, prefix.concat(name).concat("."));
  }

  boolean hasKey(String key) {
    return values.containsKey(prefix.concat(key));
  }

  String readText(String key) {
    String value = values.get(prefix.concat(key));
    if (value == null) {
      throw new PolicyException("its metadata lacks " + prefix + key + "; export it again");
    }
    return value;
  }

  boolean readBoolean(String key) {
    String value = readText(key);
    if (!value.equals("true") && !value.equals("false")) {
      throw invalidValueError(key, "true or false");
    }
    return value.equals("true");
  }

  /**
   * Reads the values of the keys {@code name.0}, {@code name.1} and so on, up to the first key that
   * is absent.
   */
  List<String> readNumberedTexts(String name) {
    MetadataReader section = withPrefix(name);
    List<String> texts = new ArrayList<>();
    while (section.hasKey(Integer.toString(texts.size()))) {
      texts.add(section.readText(Integer.toString(texts.size())));
    }
    return Collections.unmodifiableList(texts);
  }

  double readDouble(String key) {
    try {
      return Double.parseDouble(readText(key));
    } catch (NumberFormatException e) {
      throw invalidValueError(key, "a number");
    }
  }

  String[] readList(String key) {
    String value = readText(key);
    return value.isEmpty() ? new String[0] : value.split(",", -1);
  }

  /** Reads a key's value as a comma-separated list of {@code first:second} pairs. */
  String[][] readPairs(String key) {
    String[] entries = readList(key);
    String[][] pairs = new String[entries.length][];
    for (int i = 0; i < entries.length; i++) {
      pairs[i] = entries[i].split(":", -1);
      if (pairs[i].length != 2) {
        throw invalidValueError(key, "pairs joined by a colon");
      }
    }
    return pairs;
  }

  int readNonNegativeInt(String key) {
    return readNonNegativeInt(key, readText(key));
  }

  /**
   * Parses one part of a key's value as a whole number of at least 0. The key only names the value
   * in an error.
   */
  int readNonNegativeInt(String key, String part) {
    int count;
    try {
      count = Integer.parseInt(part);
    } catch (NumberFormatException e) {
      count = -1;
    }
    if (count < 0) {
      throw invalidValueError(key, "whole numbers from 0");
    }
    return count;
  }

  float[] readFloats(String key) {
    String[] entries = readList(key);
    float[] numbers = new float[entries.length];
    try {
      for (int i = 0; i < entries.length; i++) {
        numbers[i] = Float.parseFloat(entries[i]);
      }
    } catch (NumberFormatException e) {
      throw invalidValueError(key, "numbers");
    }
    return numbers;
  }

  /**
   * Reads a table of floats from a metadata value that is stored as base64 of little-endian
   * float32.
   */
  float[][] readFloatTable(String key, int rows, int width) {
    String expected = "base64 of " + rows + " rows of " + width + " floats";
    byte[] bytes;
    try {
      bytes = Base64.getDecoder().decode(readText(key));
    } catch (IllegalArgumentException e) {
      throw invalidValueError(key, expected);
    }
    if (bytes.length != (long) rows * width * Float.BYTES) {
      throw invalidValueError(key, expected);
    }
    FloatBuffer floats = ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN).asFloatBuffer();
    float[][] table = new float[rows][width];
    for (float[] row : table) {
      floats.get(row);
    }
    return table;
  }

  PolicyException invalidValueError(String key, String expected) {
    String value = readText(key);
    String found = value.length() > 60 ? value.substring(0, 60) + "..." : value;
    return new PolicyException(
        String.format(
            "its metadata has %s%s=\"%s\", expected %s; export it again",
            prefix, key, found, expected));
  }
}
