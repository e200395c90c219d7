package org.sb2jvm.engine;

import java.io.ByteArrayOutputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;

/** Writes a protobuf message. */
final class ProtoWriter {
  private final ByteArrayOutputStream bytes = new ByteArrayOutputStream();

  ProtoWriter addInteger(int field, long value) {
    writeVarint(field << 3);
    writeVarint(value);
    return this;
  }

  ProtoWriter addFloat(int field, float value) {
    writeVarint(field << 3 | 5);
    bytes.writeBytes(ByteBuffer.allocate(4).order(ByteOrder.LITTLE_ENDIAN).putFloat(value).array());
    return this;
  }

  ProtoWriter addBytes(int field, byte[] value) {
    writeVarint(field << 3 | 2);
    writeVarint(value.length);
    bytes.writeBytes(value);
    return this;
  }

  ProtoWriter addString(int field, String value) {
    return addBytes(field, value.getBytes(StandardCharsets.UTF_8));
  }

  ProtoWriter addMessage(int field, ProtoWriter value) {
    return addBytes(field, value.toBytes());
  }

  byte[] toBytes() {
    return bytes.toByteArray();
  }

  private void writeVarint(long value) {
    long rest = value;
    for (; rest >>> 7 != 0; rest >>>= 7) {
      bytes.write((int) rest | 0x80);
    }
    bytes.write((int) rest);
  }
}
