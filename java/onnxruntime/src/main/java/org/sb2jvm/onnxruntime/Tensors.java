package org.sb2jvm.onnxruntime;

import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.util.LinkedHashMap;
import java.util.Map;

/**
 * Named {@code [rows, width]} tensors over direct buffers, which ONNX Runtime uses in place. The
 * buffers only grow, because direct memory goes back to the system only after a collection.
 */
final class Tensors {
  private final OrtEnvironment environment;
  private final Map<String, Integer> widths;
  private final FloatBuffer[] buffers;
  private final Map<String, OnnxTensor> byName = new LinkedHashMap<>();
  private int rows;

  Tensors(OrtEnvironment environment, Map<String, Integer> widths) {
    this.environment = environment;
    this.widths = widths;
    buffers = new FloatBuffer[widths.size()];
  }

  void resize(int newRows) {
    if (newRows == rows) {
      return;
    }
    close();
    int index = 0;
    for (Map.Entry<String, Integer> tensor : widths.entrySet()) {
      FloatBuffer buffer = reserve(index++, newRows * tensor.getValue());
      long[] shape = {newRows, tensor.getValue()};
      try {
        byName.put(tensor.getKey(), OnnxTensor.createTensor(environment, buffer, shape));
      } catch (OrtException e) {
        throw OnnxRuntimeBackend.failure(e);
      }
    }
    rows = newRows;
  }

  private FloatBuffer reserve(int index, int size) {
    if (buffers[index] == null || buffers[index].capacity() < size) {
      ByteBuffer bytes = ByteBuffer.allocateDirect(size * Float.BYTES);
      buffers[index] = bytes.order(ByteOrder.nativeOrder()).asFloatBuffer();
    }
    buffers[index].clear().limit(size);
    return buffers[index];
  }

  /** Returns a tensor's values, from the start. */
  FloatBuffer buffer(int index) {
    buffers[index].rewind();
    return buffers[index];
  }

  Map<String, OnnxTensor> byName() {
    return byName;
  }

  void close() {
    byName.values().forEach(OnnxTensor::close);
    byName.clear();
    rows = 0;
  }
}
