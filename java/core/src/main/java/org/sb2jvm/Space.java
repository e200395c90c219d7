package org.sb2jvm;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/** The layout of an observation or an action in its flat array. It is immutable. */
public final class Space {
  private final String description;
  private final int size;
  private final List<Field> fields;

  Space(Keys keys) {
    description = keys.text("space");
    size = keys.count("size");
    List<Field> found = new ArrayList<>();
    int end = 0;
    for (int i = 0; i < keys.count("fields"); i++) {
      Field field = new Field(keys.section(Integer.toString(i)), end, size - end);
      found.add(field);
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
    List<String> names = new ArrayList<>();
    for (Field field : fields) {
      names.add(field.name());
    }
    int index = names.indexOf(name);
    if (index < 0 || index != names.lastIndexOf(name)) {
      throw new IllegalArgumentException(
          "Expected the name of exactly one of the fields " + names + ", found " + name);
    }
    return fields.get(index);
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
