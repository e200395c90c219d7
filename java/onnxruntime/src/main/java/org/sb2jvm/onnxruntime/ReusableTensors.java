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
 * Holds named {@code [rows, width]} tensors over direct buffers, which ONNX Runtime uses in place.
 * The buffers only grow, because direct memory goes back to the system only after a garbage
 * collection.
 */
final class ReusableTensors {
  private final OrtEnvironment environment;
  private final Map<String, Integer> widths;
  private final FloatBuffer[] buffers;
  private final Map<String, OnnxTensor> byName = new LinkedHashMap<>();
  private int rows;

  ReusableTensors(OrtEnvironment environment, Map<String, Integer> widths) {
    this.environment = environment;
    this.widths = widths;
    buffers = new FloatBuffer[widths.size()];
  }

  void resizeToRows(int newRows) {
    if (newRows == rows) {
      return;
    }
    close();
    int index = 0;
    for (Map.Entry<String, Integer> tensor : widths.entrySet()) {
      FloatBuffer buffer = directBufferOfSize(index++, newRows * tensor.getValue());
      long[] shape = {newRows, tensor.getValue()};
      try {
        byName.put(tensor.getKey(), OnnxTensor.createTensor(environment, buffer, shape));
      } catch (OrtException e) {
        throw OnnxRuntimeBackend.toPolicyException(e);
      }
    }
    rows = newRows;
  }

  private FloatBuffer directBufferOfSize(int index, int size) {
    if (buffers[index] == null || buffers[index].capacity() < size) {
      ByteBuffer bytes = ByteBuffer.allocateDirect(size * Float.BYTES);
      buffers[index] = bytes.order(ByteOrder.nativeOrder()).asFloatBuffer();
    }
    buffers[index].clear().limit(size);
    return buffers[index];
  }

  /** Returns the buffer of the tensor at the given index, rewound to its start. */
  FloatBuffer rewoundBuffer(int index) {
    buffers[index].rewind();
    return buffers[index];
  }

  Map<String, OnnxTensor> tensorsByName() {
    return byName;
  }

  void close() {
    byName.values().forEach(OnnxTensor::close);
    byName.clear();
    rows = 0;
  }
}
