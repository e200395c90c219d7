package org.sb2jvm;

import org.sb2jvm.spi.Backend;

/**
 * Moves the large batches of a policy from the Java engine to ONNX Runtime.
 *
 * <p>ONNX Runtime starts at the first large batch, so a policy that makes only small calls loads no
 * native code and holds no second copy of its weights. If ONNX Runtime is missing or fails to
 * start, the Java engine keeps all batches. An agent's state is a plain array that both engines
 * read, so agents move between the two freely.
 */
final class LargeBatchRouter {
  /** A batch with at least this many rows runs on ONNX Runtime. */
  final int minLargeBatch;

  private final byte[] model;
  private final Metadata metadata;
  private final BufferPool javaPool;

  /**
   * This pool lends the buffers for large batches. It is null until the first large batch comes.
   */
  private volatile BufferPool pool;

  LargeBatchRouter(int fewestRows, byte[] model, Metadata metadata, BufferPool javaPool) {
    this.minLargeBatch = fewestRows;
    this.model = model;
    this.metadata = metadata;
    this.javaPool = javaPool;
  }

  /** Returns the buffer pool of the engine that serves a batch of {@code rows} rows. */
  BufferPool poolForBatchSize(int rows) {
    if (rows < minLargeBatch) {
      return javaPool;
    }
    BufferPool started = pool;
    return started != null ? started : startOnnxRuntime();
  }

  private synchronized BufferPool startOnnxRuntime() {
    if (pool == null) {
      // A closed policy must not start ONNX Runtime, because nothing would close it again.
      javaPool.requireOpen();
      Backend backend = NativeEngines.openIfPossible(Engine.ONNX_RUNTIME, model);
      pool = backend == null ? javaPool : new BufferPool(backend, metadata);
    }
    return pool;
  }

  /**
   * Waits for running batches and frees ONNX Runtime. The Java engine's buffer pool must be closed
   * first.
   */
  synchronized void close() {
    if (pool != null && pool != javaPool) {
      pool.close();
    }
  }
}
