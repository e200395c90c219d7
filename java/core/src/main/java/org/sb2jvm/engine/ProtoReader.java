package org.sb2jvm.engine;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.List;

/** Reads the fields of one protobuf message in turn, and never reads outside that message. */
final class ProtoReader {
  /**
   * An ONNX file may have at most this many protobuf fields. Each field can become an object, so
   * the limit bounds the memory that parsing takes.
   */
  static final int MAX_FIELDS = 1_000_000;

  private static final int WIRE_TYPE_VARINT = 0;
  private static final int WIRE_TYPE_FIXED64 = 1;
  private static final int WIRE_TYPE_LENGTH_DELIMITED = 2;
  private static final int WIRE_TYPE_FIXED32 = 5;

  private final byte[] bytes;
  private final int end;
  private final ProtoReader root;
  private int fieldsRead;
  private int position;
  private int field;
  private int wireType;
  private int payload;
  private long number;

  ProtoReader(byte[] bytes) {
    this(bytes, 0, bytes.length, null);
  }

  private ProtoReader(byte[] bytes, int start, int end, ProtoReader root) {
    this.bytes = bytes;
    this.position = start;
    this.end = end;
    this.root = root == null ? this : root;
  }

  /** Moves to the next protobuf field, or returns false at the end of the message. */
  boolean nextField() {
    if (position == end) {
      return false;
    }
    countFieldAgainstLimit();
    long tag = readVarint();
    if (tag < 8 || tag >>> 32 != 0) {
      throw malformedFileError("an invalid field number");
    }
    field = (int) (tag >>> 3);
    wireType = (int) (tag & 7);
    switch (wireType) {
      case WIRE_TYPE_VARINT:
        number = readVarint();
        break;
      case WIRE_TYPE_FIXED64:
        skipPayload(8);
        break;
      case WIRE_TYPE_LENGTH_DELIMITED:
        skipPayload(readVarint());
        break;
      case WIRE_TYPE_FIXED32:
        skipPayload(4);
        break;
      default:
        throw malformedFileError("an invalid field type");
    }
    return true;
  }

  int fieldNumber() {
    return field;
  }

  long integerValue() {
    requireWireType(WIRE_TYPE_VARINT);
    return number;
  }

  float floatValue() {
    requireWireType(WIRE_TYPE_FIXED32);
    return payloadBuffer().getFloat();
  }

  String stringValue() {
    requireWireType(WIRE_TYPE_LENGTH_DELIMITED);
    return new String(bytes, payload, position - payload, StandardCharsets.UTF_8);
  }

  /** Returns a little-endian view of the field's bytes, without copying them. */
  ByteBuffer bytesValue() {
    requireWireType(WIRE_TYPE_LENGTH_DELIMITED);
    return payloadBuffer();
  }

  ProtoReader nestedMessage() {
    requireWireType(WIRE_TYPE_LENGTH_DELIMITED);
    return new ProtoReader(bytes, payload, position, root);
  }

  /** Appends the values of a repeated integer field, packed or not. */
  void appendIntegersTo(List<Long> values) {
    if (wireType == WIRE_TYPE_VARINT) {
      values.add(number);
      return;
    }
    ProtoReader packed = nestedMessage();
    while (packed.position < packed.end) {
      countFieldAgainstLimit();
      values.add(packed.readVarint());
    }
  }

  private ByteBuffer payloadBuffer() {
    return ByteBuffer.wrap(bytes, payload, position - payload).order(ByteOrder.LITTLE_ENDIAN);
  }

  private long readVarint() {
    long value = 0;
    for (int shift = 0; shift < Long.SIZE; shift += 7) {
      if (position == end) {
        throw malformedFileError("a number that is cut short");
      }
      byte next = bytes[position++];
      value |= (long) (next & 0x7f) << shift;
      if (next >= 0) {
        return value;
      }
    }
    throw malformedFileError("a number of more than ten bytes");
  }

  private void skipPayload(long length) {
    if (length < 0 || length > end - position) {
      throw malformedFileError(
          "a field of " + length + " bytes where " + (end - position) + " remain");
    }
    payload = position;
    position += (int) length;
  }

  private void countFieldAgainstLimit() {
    if (++root.fieldsRead > MAX_FIELDS) {
      throw malformedFileError("more fields than the limit of " + MAX_FIELDS);
    }
  }

  private void requireWireType(int expected) {
    if (wireType != expected) {
      throw malformedFileError(
          "field " + field + " with wire type " + wireType + ", expected " + expected);
    }
  }

  private MalformedModelException malformedFileError(String found) {
    return new MalformedModelException("found " + found + " at byte " + position);
  }
}
