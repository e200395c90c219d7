package org.sb2jvm.spi;

import java.util.Arrays;

/** Computes a graph's outputs, for one thread at a time. It only reads the inputs. */
public interface Evaluator {
  /** Evaluates one row. Both arrays are indexed by tensor, then value. */
  void run(float[][] inputs, float[][] outputs);

  /**
   * Evaluates one or more rows. Both arrays are indexed by tensor, then row, then value.
   *
   * @param rows how many rows to evaluate; any entries after them are ignored, and may be null
   */
  default void runBatch(float[][][] inputs, float[][][] outputs, int rows) {
    float[][][] wanted = outputs.clone();
    for (int i = 0; i < wanted.length; i++) {
      wanted[i] = Arrays.copyOf(wanted[i], rows);
    }
    runBatch(inputs, wanted);
  }

  /** Evaluates as many rows as the outputs have. An engine implements this or the other form. */
  default void runBatch(float[][][] inputs, float[][][] outputs) {
    runBatch(inputs, outputs, outputs[0].length);
  }

  /** Frees any native memory. It is called at most once, maybe after the backend is closed. */
  default void close() {}
}
