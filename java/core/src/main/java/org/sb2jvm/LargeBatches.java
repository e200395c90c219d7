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
final class LargeBatches {
  /** A batch is large if it has at least this many rows. */
  final int fewestRows;

  private final byte[] model;
  private final Metadata metadata;
  private final BufferPool javaPool;

  /** The pool that serves large batches. It is null until the first one comes. */
  private volatile BufferPool pool;

  LargeBatches(int fewestRows, byte[] model, Metadata metadata, BufferPool javaPool) {
    this.fewestRows = fewestRows;
    this.model = model;
    this.metadata = metadata;
    this.javaPool = javaPool;
  }

  /** Returns the pool that serves a batch of that many rows. */
  BufferPool poolFor(int rows) {
    if (rows < fewestRows) {
      return javaPool;
    }
    BufferPool started = pool;
    return started != null ? started : start();
  }

  private synchronized BufferPool start() {
    if (pool == null) {
      // A backend that opened after close() would stay open.
      javaPool.requireOpen();
      Backend backend = NativeEngines.openIfPossible(Engine.ONNX_RUNTIME, model);
      pool = backend == null ? javaPool : new BufferPool(backend, metadata);
    }
    return pool;
  }

  /** Waits for running batches and frees ONNX Runtime. The Java pool must be closed first. */
  synchronized void close() {
    if (pool != null && pool != javaPool) {
      pool.close();
    }
  }
}
