package org.sb2jvm.engine;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.List;

/** A constant of the graph (ONNX's {@code TensorProto}), decoded only when a plan needs it. */
final class Initializer {
  static final int FLOAT = 1;
  private static final int INT32 = 6;
  private static final int INT64 = 7;
  private static final int BOOL = 9;

  private static final int DIMS = 1;
  private static final int DATA_TYPE = 2;
  private static final int NAME = 8;
  private static final int RAW_DATA = 9;

  final String name;
  final int[] shape;
  private final long type;
  private final ByteBuffer raw;

  Initializer(ProtoReader tensor) {
    List<Long> dimensions = new ArrayList<>();
    String foundName = "";
    long foundType = 0;
    ByteBuffer foundRaw = ByteBuffer.allocate(0);
    while (tensor.next()) {
      if (tensor.field() == DIMS) {
        tensor.addIntegers(dimensions);
      } else if (tensor.field() == DATA_TYPE) {
        foundType = tensor.integer();
      } else if (tensor.field() == NAME) {
        foundName = tensor.text();
      } else if (tensor.field() == RAW_DATA) {
        foundRaw = tensor.data();
      }
    }
    name = foundName;
    shape = Shapes.saturate(dimensions);
    type = foundType;
    raw = foundRaw;
  }

  boolean isFloat() {
    return type == FLOAT;
  }

  boolean isZeros() {
    for (float value : values()) {
      if (value != 0) {
        return false;
      }
    }
    return true;
  }

  /** Refuses a type that {@link #values} cannot decode. */
  void requireValues() {
    if (type != FLOAT && type != BOOL) {
      throw wrongType("float32");
    }
  }

  /** Decodes floats, or booleans as 0 and 1, into an array that is padded like every buffer. */
  float[] values() {
    requireValues();
    int size = Shapes.size(shape);
    ByteBuffer data = data(size, type == FLOAT ? Float.BYTES : 1);
    float[] values = new float[Kernels.padded(size)];
    if (type == FLOAT) {
      data.asFloatBuffer().get(values, 0, size);
    } else {
      for (int i = 0; i < size; i++) {
        values[i] = data.get() == 0 ? 0 : 1;
      }
    }
    return values;
  }

  /** Returns the count of elements, which is 0 for an empty list of axes or indices. */
  int count() {
    return shape.length == 1 && shape[0] == 0 ? 0 : Shapes.size(shape);
  }

  /** Decodes a shape, axes or indices; values beyond an int's range become its extremes. */
  int[] integers() {
    if (type != INT64 && type != INT32) {
      throw wrongType("integers");
    }
    int size = count();
    ByteBuffer data = data(size, type == INT64 ? Long.BYTES : Integer.BYTES);
    int[] values = new int[size];
    for (int i = 0; i < size; i++) {
      values[i] = type == INT64 ? Shapes.saturate(data.getLong()) : data.getInt();
    }
    return values;
  }

  private ByteBuffer data(int size, int bytesEach) {
    long expected = (long) size * bytesEach;
    if (raw.remaining() != expected) {
      throw new UnsupportedModelException(
          name + " has " + raw.remaining() + " bytes of raw_data, expected " + expected);
    }
    return raw.duplicate().order(ByteOrder.LITTLE_ENDIAN);
  }

  private UnsupportedModelException wrongType(String expected) {
    return new UnsupportedModelException(
        name + " has ONNX type " + type + ", expected " + expected);
  }
}
