package org.sb2jvm;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** The layout of an observation or an action in its flat array. It is immutable. */
public final class Space {
  private final String description;
  private final int size;
  private final List<Field> fields;

  /** A name that several fields share maps to null. */
  private final Map<String, Field> byName = new HashMap<>();

  Space(Keys keys) {
    description = keys.text("space");
    size = keys.count("size");
    List<Field> found = new ArrayList<>();
    int end = 0;
    for (int i = 0; i < keys.count("fields"); i++) {
      Field field = new Field(keys.section(Integer.toString(i)), i, end, size - end);
      found.add(field);
      byName.put(field.name(), byName.containsKey(field.name()) ? null : field);
      end += field.size();
    }
    if (end != size) {
      throw keys.invalid("size", "the sum of its fields, " + end);
    }
    fields = Collections.unmodifiableList(found);
  }

  /** Returns the length of the flat array. */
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
   * @throws IllegalArgumentException if the array has the wrong length, or no one field that name
   */
  public float[] get(float[] flat, String name) {
    Field field = fieldOf(flat, name);
    return Arrays.copyOfRange(flat, field.offset(), field.offset() + field.size());
  }

  /**
   * Returns a Discrete field's value from a flat array, such as a choice in an action.
   *
   * @throws IllegalArgumentException as {@link #get} does, or if the field is not Discrete
   */
  public int getInt(float[] flat, String name) {
    Field field = fieldOf(flat, name);
    if (field.kind() != Field.Kind.DISCRETE) {
      throw new IllegalArgumentException(
          "The field " + name + " is " + field.kind() + ", expected DISCRETE. Read it with get");
    }
    return (int) flat[field.offset()];
  }

  private Field fieldOf(float[] flat, String name) {
    if (flat.length != size) {
      throw new IllegalArgumentException(
          "The array has " + flat.length + " numbers, expected " + size + " for " + this);
    }
    return field(name);
  }

  /** Returns whether the other has equal fields in the same order. */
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
