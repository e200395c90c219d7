package org.sb2jvm.spi;

/** Computes a graph's outputs, for one thread at a time. It only reads the inputs. */
public interface Evaluator {
  /** Evaluates the graph for one row of inputs. Both arrays are indexed by tensor, then value. */
  void run(float[][] inputs, float[][] outputs);

  /**
   * Evaluates one or more rows. Both arrays are indexed by tensor, then row, then value.
   *
   * @param rows how many rows to evaluate; any entries after them are ignored, and may be null
   */
  void runBatch(float[][][] inputs, float[][][] outputs, int rows);

  /** Frees any native memory. It is called at most once, maybe after the backend is closed. */
  default void close() {}
}
