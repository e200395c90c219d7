package org.sb2jvm.spi;

/** Computes a graph's outputs, for one thread at a time. It only reads the inputs. */
public interface Evaluator {
  /** Evaluates one row. Both arrays are indexed by tensor, then value. */
  void run(float[][] inputs, float[][] outputs);

  /** Evaluates one or more rows. Both arrays are indexed by tensor, then row, then value. */
  void runBatch(float[][][] inputs, float[][][] outputs);
}
