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
  /**
   * Each copy to or from a direct buffer has a fixed cost, which is most of the time for a short
   * row. So short rows pass through an array of this length, which fits the processor's L1 cache.
   */
  private static final int STAGING_LENGTH = 2048;

  /** Rows are long, and are copied directly, if fewer than this many fit that array. */
  private static final int FEWEST_STAGED_ROWS = 32;

  private final OrtEnvironment environment;
  private final Map<String, Integer> widths;
  private final FloatBuffer[] buffers;
  private final Map<String, OnnxTensor> byName = new LinkedHashMap<>();
  private final float[] staging = new float[STAGING_LENGTH];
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

  /** Fills a tensor from the first rows of a table. */
  void write(int index, float[][] table) {
    FloatBuffer buffer = buffer(index);
    int width = table[0].length;
    int rowsAtOnce = STAGING_LENGTH / width;
    if (rowsAtOnce < FEWEST_STAGED_ROWS) {
      for (int row = 0; row < rows; row++) {
        buffer.put(table[row]);
      }
      return;
    }
    for (int first = 0; first < rows; first += rowsAtOnce) {
      int count = Math.min(rowsAtOnce, rows - first);
      for (int row = 0; row < count; row++) {
        System.arraycopy(table[first + row], 0, staging, row * width, width);
      }
      buffer.put(staging, 0, count * width);
    }
  }

  /** Copies a tensor into the first rows of a table. */
  void read(int index, float[][] table) {
    FloatBuffer buffer = buffer(index);
    int width = table[0].length;
    int rowsAtOnce = STAGING_LENGTH / width;
    if (rowsAtOnce < FEWEST_STAGED_ROWS) {
      for (int row = 0; row < rows; row++) {
        buffer.get(table[row]);
      }
      return;
    }
    for (int first = 0; first < rows; first += rowsAtOnce) {
      int count = Math.min(rowsAtOnce, rows - first);
      buffer.get(staging, 0, count * width);
      for (int row = 0; row < count; row++) {
        System.arraycopy(staging, row * width, table[first + row], 0, width);
      }
    }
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
