package org.sb2jvm.engine;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.List;

/** A cursor over the fields of one protobuf message, which never reads outside that message. */
final class ProtoReader {
  /**
   * A file may have at most this many fields. Each field can become an object, so the limit bounds
   * the memory that parsing takes.
   */
  static final int MAX_FIELDS = 1_000_000;

  private static final int VARINT = 0;
  private static final int FIXED64 = 1;
  private static final int DELIMITED = 2;
  private static final int FIXED32 = 5;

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

  /** Moves to the next field, or returns false at the end of the message. */
  boolean next() {
    if (position == end) {
      return false;
    }
    countField();
    long tag = varint();
    if (tag < 8 || tag >>> 32 != 0) {
      throw malformed("an invalid field number");
    }
    field = (int) (tag >>> 3);
    wireType = (int) (tag & 7);
    switch (wireType) {
      case VARINT:
        number = varint();
        break;
      case FIXED64:
        skip(8);
        break;
      case DELIMITED:
        skip(varint());
        break;
      case FIXED32:
        skip(4);
        break;
      default:
        throw malformed("an invalid field type");
    }
    return true;
  }

  int field() {
    return field;
  }

  long integer() {
    expect(VARINT);
    return number;
  }

  float real() {
    expect(FIXED32);
    return payload().getFloat();
  }

  String text() {
    expect(DELIMITED);
    return new String(bytes, payload, position - payload, StandardCharsets.UTF_8);
  }

  /** Returns a little-endian view of the field's bytes, without copying them. */
  ByteBuffer data() {
    expect(DELIMITED);
    return payload();
  }

  ProtoReader message() {
    expect(DELIMITED);
    return new ProtoReader(bytes, payload, position, root);
  }

  /** Appends the values of a repeated integer field, packed or not. */
  void addIntegers(List<Long> values) {
    if (wireType == VARINT) {
      values.add(number);
      return;
    }
    ProtoReader packed = message();
    while (packed.position < packed.end) {
      countField();
      values.add(packed.varint());
    }
  }

  private ByteBuffer payload() {
    return ByteBuffer.wrap(bytes, payload, position - payload).order(ByteOrder.LITTLE_ENDIAN);
  }

  private long varint() {
    long value = 0;
    for (int shift = 0; shift < Long.SIZE; shift += 7) {
      if (position == end) {
        throw malformed("a number that is cut short");
      }
      byte next = bytes[position++];
      value |= (long) (next & 0x7f) << shift;
      if (next >= 0) {
        return value;
      }
    }
    throw malformed("a number of more than ten bytes");
  }

  private void skip(long length) {
    if (length < 0 || length > end - position) {
      throw malformed("a field of " + length + " bytes where " + (end - position) + " remain");
    }
    payload = position;
    position += (int) length;
  }

  private void countField() {
    if (++root.fieldsRead > MAX_FIELDS) {
      throw malformed("more fields than the limit of " + MAX_FIELDS);
    }
  }

  private void expect(int expected) {
    if (wireType != expected) {
      throw malformed("field " + field + " with wire type " + wireType + ", expected " + expected);
    }
  }

  private MalformedModelException malformed(String found) {
    return new MalformedModelException("found " + found + " at byte " + position);
  }
}
