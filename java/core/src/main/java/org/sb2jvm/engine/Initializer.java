package org.sb2jvm.engine;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.List;

/**
 * Holds a constant tensor of the graph (ONNX's {@code TensorProto}), which is decoded only when a
 * plan needs it.
 */
final class Initializer {
  static final int TYPE_FLOAT = 1;
  private static final int TYPE_INT32 = 6;
  private static final int TYPE_INT64 = 7;
  private static final int TYPE_BOOL = 9;

  private static final int DIMS_FIELD = 1;
  private static final int DATA_TYPE_FIELD = 2;
  private static final int NAME_FIELD = 8;
  private static final int RAW_DATA_FIELD = 9;

  final String name;
  final int[] shape;
  private final long type;
  private final ByteBuffer raw;

  Initializer(ProtoReader tensor) {
    List<Long> dimensions = new ArrayList<>();
    String foundName = "";
    long foundType = 0;
    ByteBuffer foundRaw = ByteBuffer.allocate(0);
    while (tensor.nextField()) {
      if (tensor.fieldNumber() == DIMS_FIELD) {
        tensor.appendIntegersTo(dimensions);
      } else if (tensor.fieldNumber() == DATA_TYPE_FIELD) {
        foundType = tensor.integerValue();
      } else if (tensor.fieldNumber() == NAME_FIELD) {
        foundName = tensor.stringValue();
      } else if (tensor.fieldNumber() == RAW_DATA_FIELD) {
        foundRaw = tensor.bytesValue();
      }
    }
    name = foundName;
    shape = Shapes.clampToInt(dimensions);
    type = foundType;
    raw = foundRaw;
  }

  boolean isFloat() {
    return type == TYPE_FLOAT;
  }

  boolean isAllZeros() {
    for (float value : decodeFloats()) {
      if (value != 0) {
        return false;
      }
    }
    return true;
  }

  /**
   * Throws unless the constant holds floats or booleans, the types that {@link #decodeFloats} can
   * decode.
   */
  void requireFloatOrBool() {
    if (type != TYPE_FLOAT && type != TYPE_BOOL) {
      throw wrongTypeError("float32");
    }
  }

  /**
   * Decodes the constant's floats, or its booleans as 0 and 1, into an array with the trailing
   * padding that every buffer has.
   */
  float[] decodeFloats() {
    requireFloatOrBool();
    int size = Shapes.elementCount(shape);
    ByteBuffer data = checkedRawData(size, type == TYPE_FLOAT ? Float.BYTES : 1);
    float[] values = new float[Kernels.paddedLength(size)];
    if (type == TYPE_FLOAT) {
      data.asFloatBuffer().get(values, 0, size);
    } else {
      for (int i = 0; i < size; i++) {
        values[i] = data.get() == 0 ? 0 : 1;
      }
    }
    return values;
  }

  /**
   * Returns how many elements the constant has, which is 0 for an empty list of axes or indices.
   */
  int elementCount() {
    return shape.length == 1 && shape[0] == 0 ? 0 : Shapes.elementCount(shape);
  }

  /**
   * Decodes an integer constant, such as a shape, axes or indices. Values beyond an int's range are
   * clamped to it.
   */
  int[] decodeIntegers() {
    if (type != TYPE_INT64 && type != TYPE_INT32) {
      throw wrongTypeError("integers");
    }
    int size = elementCount();
    ByteBuffer data = checkedRawData(size, type == TYPE_INT64 ? Long.BYTES : Integer.BYTES);
    int[] values = new int[size];
    for (int i = 0; i < size; i++) {
      values[i] = type == TYPE_INT64 ? Shapes.clampToInt(data.getLong()) : data.getInt();
    }
    return values;
  }

  private ByteBuffer checkedRawData(int size, int bytesEach) {
    long expected = (long) size * bytesEach;
    if (raw.remaining() != expected) {
      throw new UnsupportedModelException(
          name + " has " + raw.remaining() + " bytes of raw_data, expected " + expected);
    }
    return raw.duplicate().order(ByteOrder.LITTLE_ENDIAN);
  }

  private UnsupportedModelException wrongTypeError(String expected) {
    return new UnsupportedModelException(
        name + " has ONNX type " + type + ", expected " + expected);
  }
}
