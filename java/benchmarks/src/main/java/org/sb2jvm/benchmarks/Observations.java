package org.sb2jvm.benchmarks;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.nio.file.Files;
import java.nio.file.Path;

/** A model's observations, in an endless cycle, so that no call repeats the one before. */
final class Observations {
  private final float[][] rows;
  private int next;

  Observations(Path folder, int size) throws IOException {
    byte[] bytes = Files.readAllBytes(folder.resolve("observations.f32"));
    FloatBuffer numbers = ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN).asFloatBuffer();
    rows = new float[numbers.capacity() / size][size];
    for (float[] row : rows) {
      numbers.get(row);
    }
  }

  float[] next() {
    next = next + 1 == rows.length ? 0 : next + 1;
    return rows[next];
  }

  float[][] next(int count) {
    float[][] batch = new float[count][];
    for (int i = 0; i < count; i++) {
      batch[i] = next().clone();
    }
    return batch;
  }
}
