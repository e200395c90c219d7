package org.sb2jvm.onnxruntime;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/**
 * Removes the default values of a graph's inputs from an ONNX file.
 *
 * <p>An initializer with an input's name is that input's default. ONNX Runtime's Java binding
 * neither lists such an input nor lets a caller feed it: {@code OrtSession.run} calls the name
 * unknown. The core has parsed the file before, so its protobuf is well formed.
 */
final class InputDefaults {
  // These are the numbers of the fields in onnx.proto.
  private static final int MODEL_GRAPH_FIELD = 7;
  private static final int GRAPH_INITIALIZER_FIELD = 5;
  private static final int GRAPH_INPUT_FIELD = 11;
  private static final int GRAPH_RESERVED_FIELD = 3;
  private static final int TENSOR_NAME_FIELD = 8;
  private static final int VALUE_INFO_NAME_FIELD = 1;

  // These are protobuf's wire types.
  private static final int WIRE_TYPE_VARINT = 0;
  private static final int WIRE_TYPE_FIXED64 = 1;
  private static final int WIRE_TYPE_LENGTH_DELIMITED = 2;

  /**
   * Locates a length-delimited protobuf field: the position of its tag, and the range of its
   * content.
   */
  private static final class ProtobufFieldSpan {
    final int tag;
    final int start;
    final int end;

    ProtobufFieldSpan(int tag, int start, int end) {
      this.tag = tag;
      this.start = start;
      this.end = end;
    }
  }

  private InputDefaults() {}

  /**
   * Returns a copy of an ONNX file without its inputs' default values, or the same bytes if it has
   * none.
   */
  static byte[] removeInputDefaults(byte[] model) {
    byte[] result = model;
    for (ProtobufFieldSpan graph :
        findFields(model, new ProtobufFieldSpan(0, 0, model.length), MODEL_GRAPH_FIELD)) {
      Set<String> inputs = new HashSet<>();
      for (ProtobufFieldSpan input : findFields(model, graph, GRAPH_INPUT_FIELD)) {
        inputs.add(readStringField(model, input, VALUE_INFO_NAME_FIELD));
      }
      for (ProtobufFieldSpan initializer : findFields(model, graph, GRAPH_INITIALIZER_FIELD)) {
        if (inputs.contains(readStringField(model, initializer, TENSOR_NAME_FIELD))) {
          result = result == model ? model.clone() : result;
          // The default value is removed by giving its protobuf field a reserved number. Parsers
          // then skip it, and no enclosing length has to change.
          result[initializer.tag] = GRAPH_RESERVED_FIELD << 3 | WIRE_TYPE_LENGTH_DELIMITED;
        }
      }
    }
    return result;
  }

  private static String readStringField(byte[] model, ProtobufFieldSpan message, int number) {
    String text = "";
    for (ProtobufFieldSpan field : findFields(model, message, number)) {
      text = new String(model, field.start, field.end - field.start, StandardCharsets.UTF_8);
    }
    return text;
  }

  /**
   * Returns the positions of a protobuf message's length-delimited fields that have the given field
   * number.
   */
  private static List<ProtobufFieldSpan> findFields(
      byte[] model, ProtobufFieldSpan message, int number) {
    List<ProtobufFieldSpan> found = new ArrayList<>();
    ByteBuffer bytes = ByteBuffer.wrap(model, message.start, message.end - message.start);
    while (bytes.hasRemaining()) {
      int tagPosition = bytes.position();
      long tag = readVarint(bytes);
      int length = readContentLength(bytes, (int) tag & 7);
      if (tag == (number << 3 | WIRE_TYPE_LENGTH_DELIMITED)) {
        found.add(new ProtobufFieldSpan(tagPosition, bytes.position(), bytes.position() + length));
      }
      bytes.position(bytes.position() + length);
    }
    return found;
  }

  /**
   * Returns how many bytes of a protobuf field remain to be skipped, after reading any varint that
   * follows its tag.
   */
  private static int readContentLength(ByteBuffer bytes, int wireType) {
    switch (wireType) {
      case WIRE_TYPE_VARINT:
        readVarint(bytes);
        return 0;
      case WIRE_TYPE_LENGTH_DELIMITED:
        return (int) readVarint(bytes);
      case WIRE_TYPE_FIXED64:
        return Long.BYTES;
      default:
        return Integer.BYTES;
    }
  }

  private static long readVarint(ByteBuffer bytes) {
    long value = 0;
    byte next;
    int shift = 0;
    do {
      next = bytes.get();
      value |= (next & 0x7fL) << shift;
      shift += 7;
    } while (next < 0);
    return value;
  }
}
