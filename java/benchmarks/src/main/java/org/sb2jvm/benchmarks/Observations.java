package org.sb2jvm.benchmarks;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.nio.file.Files;
import java.nio.file.Path;

/** Reads the observations that a benchmark runs on, from a model's folder. */
final class Observations {
  private Observations() {}

  static float[][] read(Path folder, int size) throws IOException {
    byte[] bytes = Files.readAllBytes(folder.resolve("observations.f32"));
    FloatBuffer numbers = ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN).asFloatBuffer();
    float[][] rows = new float[numbers.capacity() / size][size];
    for (float[] row : rows) {
      numbers.get(row);
    }
    return rows;
  }

  /**
   * Cuts the observations into batches of {@code rows} rows, and repeats observations if there are
   * too few for one batch.
   */
  static float[][][] splitIntoBatches(float[][] observations, int rows) {
    float[][][] batches = new float[Math.max(1, observations.length / rows)][rows][];
    for (int i = 0; i < batches.length * rows; i++) {
      batches[i / rows][i % rows] = observations[i % observations.length].clone();
    }
    return batches;
  }
}
