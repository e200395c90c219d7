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
  private static final int MODEL_GRAPH = 7;
  private static final int GRAPH_INITIALIZER = 5;
  private static final int GRAPH_INPUT = 11;
  private static final int GRAPH_RESERVED = 3;
  private static final int TENSOR_NAME = 8;
  private static final int VALUE_INFO_NAME = 1;

  // These are protobuf's wire types.
  private static final int VARINT = 0;
  private static final int FIXED_64 = 1;
  private static final int LENGTH_DELIMITED = 2;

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
        findFields(model, new ProtobufFieldSpan(0, 0, model.length), MODEL_GRAPH)) {
      Set<String> inputs = new HashSet<>();
      for (ProtobufFieldSpan input : findFields(model, graph, GRAPH_INPUT)) {
        inputs.add(readStringField(model, input, VALUE_INFO_NAME));
      }
      for (ProtobufFieldSpan initializer : findFields(model, graph, GRAPH_INITIALIZER)) {
        if (inputs.contains(readStringField(model, initializer, TENSOR_NAME))) {
          result = result == model ? model.clone() : result;
          // The default value is removed by giving its protobuf field a reserved number. Parsers
          // then skip it, and no enclosing length has to change.
          result[initializer.tag] = GRAPH_RESERVED << 3 | LENGTH_DELIMITED;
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
      if (tag == (number << 3 | LENGTH_DELIMITED)) {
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
      case VARINT:
        readVarint(bytes);
        return 0;
      case LENGTH_DELIMITED:
        return (int) readVarint(bytes);
      case FIXED_64:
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
