package org.sb2jvm;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/**
 * Describes the layout of an observation or an action in its flat array. It is immutable.
 *
 * <p>A policy has the spaces of its export. A simulator makes its own with the static methods,
 * which give Gymnasium's spaces of the same names, and throw {@link IllegalArgumentException} for a
 * space that holds no value.
 */
public final class Space {
  private final String description;
  private final int size;
  private final List<Field> fields;
  private final Map<String, Space> parts;
  private final boolean isTuple;

  /** This maps each field's name to the field. A name that several fields share maps to null. */
  private final Map<String, Field> byName = new HashMap<>();

  Space(MetadataReader keys) {
    this(keys.readText("space"), readFields(keys), Collections.emptyMap(), false);
  }

  private Space(String description, List<Field> fields, Map<String, Space> parts, boolean isTuple) {
    this.description = description;
    this.fields = Collections.unmodifiableList(fields);
    this.parts = Collections.unmodifiableMap(parts);
    this.isTuple = isTuple;
    int end = 0;
    for (Field field : fields) {
      byName.put(field.name(), byName.containsKey(field.name()) ? null : field);
      end += field.size();
    }
    size = end;
  }

  private static List<Field> readFields(MetadataReader keys) {
    int size = keys.readNonNegativeInt("size");
    List<Field> fields = new ArrayList<>();
    int end = 0;
    for (int i = 0; i < keys.readNonNegativeInt("fields"); i++) {
      Field field = new Field(keys.withPrefix(Integer.toString(i)), i, end, size - end);
      fields.add(field);
      end += field.size();
    }
    if (end != size) {
      throw keys.invalidValueError("size", "the sum of its fields, " + end);
    }
    return fields;
  }

  /**
   * Returns a Box space of float32 numbers that all have the same bounds. With no shape it holds
   * one number.
   */
  public static Space box(double low, double high, int... shape) {
    return box(new double[] {low}, new double[] {high}, shape);
  }

  /**
   * Returns a Box space of float32 numbers that each have their own bounds. With no shape it is a
   * vector as long as the bounds.
   */
  public static Space box(double[] low, double[] high, int... shape) {
    return box(toFloats(low), toFloats(high), shape);
  }

  /** Returns a Box space as {@link #box(double[], double[], int...)} does, from float bounds. */
  public static Space box(float[] low, float[] high, int... shape) {
    return newBox("float32", low.clone(), high.clone(), shape);
  }

  /**
   * Returns a Box space of float64 numbers, for values such as a timestamp that would lose digits
   * as a float.
   */
  public static Space doubleBox(double low, double high, int... shape) {
    return newBox("float64", toFloats(low), toFloats(high), shape);
  }

  /** Returns a Box space of whole numbers from 0 to 255, which trainers treat as an image. */
  public static Space image(int height, int width, int channels) {
    return newBox("uint8", toFloats(0), toFloats(255), height, width, channels);
  }

  /** Returns a Discrete space, whose value goes from 0 to {@code n - 1}. */
  public static Space discrete(int n) {
    return discrete(n, 0);
  }

  /** Returns a Discrete space, whose value goes from {@code start} to {@code start + n - 1}. */
  public static Space discrete(int n, int start) {
    float[] last = toFloats(start + (n - 1.0));
    Field field = new Field(Field.Kind.DISCRETE, "int64", new int[0], toFloats(start), last);
    return singleFieldSpace("Discrete(" + n + (start == 0 ? ")" : ", start=" + start + ")"), field);
  }

  /** Returns a MultiDiscrete space, whose entry {@code i} goes from 0 to {@code counts[i] - 1}. */
  public static Space multiDiscrete(int... counts) {
    float[] last = new float[counts.length];
    for (int i = 0; i < counts.length; i++) {
      last[i] = counts[i] - 1;
    }
    int[] shape = {counts.length};
    Field field = new Field(Field.Kind.MULTI_DISCRETE, "int64", shape, toFloats(0), last);
    return singleFieldSpace("MultiDiscrete(" + Arrays.toString(counts) + ")", field);
  }

  /** Returns a MultiBinary space of {@code n} entries that are each 0 or 1. */
  public static Space multiBinary(int n) {
    int[] shape = {n};
    Field field = new Field(Field.Kind.MULTI_BINARY, "int8", shape, toFloats(0), toFloats(1));
    return singleFieldSpace("MultiBinary(" + n + ")", field);
  }

  /**
   * Returns a Dict space of named subspaces. The subspaces are sorted by name, as in Gymnasium, so
   * fill an observation with a {@linkplain #newObservationBuilder builder}, and read an action with
   * {@link #get}.
   */
  public static Space dict(Map<String, Space> parts) {
    Map<String, Space> sorted = new TreeMap<>(parts);
    return compositeSpace("Dict(" + toStringWithoutBrackets(sorted) + ")", sorted, false);
  }

  /**
   * Returns a Tuple space of the given subspaces. Each subspace is named by its position, from "0".
   */
  public static Space tuple(Space... parts) {
    Map<String, Space> byPosition = new LinkedHashMap<>();
    for (int i = 0; i < parts.length; i++) {
      byPosition.put(Integer.toString(i), parts[i]);
    }
    return compositeSpace(
        "Tuple(" + toStringWithoutBrackets(byPosition.values()) + ")", byPosition, true);
  }

  private static Space newBox(String dtype, float[] low, float[] high, int... givenShape) {
    int[] shape = givenShape.length == 0 ? new int[] {low.length} : givenShape;
    String description =
        String.format(
            "Box(%s, %s, %s, %s)",
            Arrays.toString(low), Arrays.toString(high), Arrays.toString(shape), dtype);
    return singleFieldSpace(description, new Field(Field.Kind.BOX, dtype, shape, low, high));
  }

  private static Space singleFieldSpace(String description, Field field) {
    return new Space(description, Collections.singletonList(field), Collections.emptyMap(), false);
  }

  private static Space compositeSpace(
      String description, Map<String, Space> parts, boolean isTuple) {
    if (parts.isEmpty()) {
      throw new IllegalArgumentException("A Dict or a Tuple needs at least one part");
    }
    List<Field> fields = new ArrayList<>();
    int end = 0;
    for (Map.Entry<String, Space> part : parts.entrySet()) {
      for (Field field : part.getValue().fields) {
        fields.add(new Field(field, part.getKey(), fields.size(), end));
        end += field.size();
      }
    }
    return new Space(description, fields, parts, isTuple);
  }

  private static String toStringWithoutBrackets(Object collection) {
    String text = collection.toString();
    return text.substring(1, text.length() - 1);
  }

  private static float[] toFloats(double... values) {
    float[] floats = new float[values.length];
    for (int i = 0; i < values.length; i++) {
      floats[i] = (float) values[i];
    }
    return floats;
  }

  /** Returns a new builder, which lays out an observation of this space by its fields' names. */
  public ObservationBuilder newObservationBuilder() {
    return new ObservationBuilder(this);
  }

  /**
   * Returns the subspaces by name, if {@link #dict} or {@link #tuple} made this space. The map is
   * empty for any other space.
   */
  public Map<String, Space> parts() {
    return parts;
  }

  /** Returns whether {@link #tuple} made this space. */
  public boolean isTuple() {
    return isTuple;
  }

  /** Returns the length of the flat array that holds one value of this space. */
  public int size() {
    return size;
  }

  /** Returns the fields, in the order of the flat array. */
  public List<Field> fields() {
    return fields;
  }

  /**
   * Returns the field with that {@linkplain Field#name name}.
   *
   * @throws IllegalArgumentException unless exactly one field has it
   */
  public Field field(String name) {
    Field found = byName.get(name);
    if (found == null) {
      List<String> names = new ArrayList<>();
      for (Field field : fields) {
        names.add(field.name());
      }
      throw new IllegalArgumentException(
          "Expected the name of exactly one of the fields " + names + ", found " + name);
    }
    return found;
  }

  /**
   * Returns one field's numbers from a flat array, such as a part of an action, in a new array.
   *
   * @throws IllegalArgumentException if the array has the wrong length, or unless exactly one field
   *     has that name
   */
  public float[] get(float[] flat, String name) {
    Field field = fieldAfterLengthCheck(flat, name);
    return Arrays.copyOfRange(flat, field.offset(), field.offset() + field.size());
  }

  /**
   * Returns a Discrete field's value from a flat array, such as a choice in an action.
   *
   * @throws IllegalArgumentException as {@link #get} does, or if the field is not Discrete
   */
  public int getInt(float[] flat, String name) {
    Field field = fieldAfterLengthCheck(flat, name);
    if (field.kind() != Field.Kind.DISCRETE) {
      throw new IllegalArgumentException(
          "The field " + name + " is " + field.kind() + ", expected DISCRETE. Read it with get");
    }
    return (int) flat[field.offset()];
  }

  private Field fieldAfterLengthCheck(float[] flat, String name) {
    if (flat.length != size) {
      throw new IllegalArgumentException(
          "The array has " + flat.length + " numbers, expected " + size + " for " + this);
    }
    return field(name);
  }

  /** Returns whether the other space has equal fields in the same order. */
  @Override
  public boolean equals(Object other) {
    return other instanceof Space && fields.equals(((Space) other).fields);
  }

  @Override
  public int hashCode() {
    return fields.hashCode();
  }

  /** Returns the space in words, such as {@code Box(-1, 1, (4,))}. */
  @Override
  public String toString() {
    return description;
  }
}
