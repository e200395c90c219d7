package org.sb2jvm;

import java.lang.ref.Reference;
import java.lang.ref.SoftReference;
import java.lang.ref.WeakReference;
import java.util.Arrays;
import java.util.concurrent.locks.LockSupport;
import org.sb2jvm.spi.Backend;

/**
 * Lends a set of {@link CallBuffers} to each running call, and owns the backend that they use.
 *
 * <p>Scratch memory belongs to calls and not to runners, so a runner is small and has nothing to
 * free. A thread first tries the set that it had last, so threads soon stop writing to the same
 * memory. Closing acquires every set and never releases it.
 *
 * <p>The garbage collector takes idle sets back. One set for each processor is held softly, and
 * stays while it is in regular use. Further sets serve only a burst of threads that were
 * interrupted in mid-call; they are held weakly, and go at the next collection.
 */
final class BufferPool {
  /**
   * Each thread remembers the index of the buffers that it used last. The index is in an {@code
   * int[]}, because a class of ours would tie its class loader to the thread.
   */
  private static final ThreadLocal<int[]> SLOT_LAST_USED_BY_THREAD = new ThreadLocal<>();

  private static final BufferReference[][] EMPTY_SLOT_TABLE =
      new BufferReference[CallMode.values().length][0];
  private static final long CLOSE_POLL_NANOS = 100_000;

  private final Backend backend;
  private final Metadata metadata;
  private final boolean isNative;
  private final NativeMemoryCleaner nativeBackend;

  /**
   * This table refers to all sets of buffers, indexed by {@link CallMode}. Each change replaces the
   * whole table, so reading it needs no lock.
   */
  private volatile BufferReference[][] slots = EMPTY_SLOT_TABLE;

  private volatile boolean closed;

  /** Refers to one set of call buffers, without keeping the garbage collector from taking it. */
  private static final class BufferReference {
    final Reference<CallBuffers> buffers;

    /**
     * This frees the native memory of the buffers' evaluator. It is null on the Java engine, which
     * has no native memory.
     */
    final NativeMemoryCleaner nativeEvaluator;

    BufferReference(Reference<CallBuffers> buffers, NativeMemoryCleaner nativeEvaluator) {
      this.buffers = buffers;
      this.nativeEvaluator = nativeEvaluator;
    }

    /**
     * Acquires the buffers for the caller and returns them, or returns null if they are busy or
     * were garbage collected.
     */
    CallBuffers tryAcquire() {
      CallBuffers found = buffers.get();
      return found != null && found.tryAcquire() ? found : null;
    }
  }

  BufferPool(Backend backend, Metadata metadata) {
    this.backend = backend;
    this.metadata = metadata;
    isNative = !(backend instanceof JavaBackend);
    // Making the first buffers plans the graph, so a graph that the engine cannot run fails at load
    // and not at the first call.
    release(acquire(CallMode.ACT));
    nativeBackend = isNative ? NativeMemoryCleaner.freeWhenCollected(this, backend::close) : null;
  }

  /**
   * Returns a set of buffers for the caller's exclusive use. The caller must {@link #release} them.
   */
  CallBuffers acquire(CallMode mode) {
    int[] last = SLOT_LAST_USED_BY_THREAD.get();
    if (last == null) {
      last = new int[1];
      SLOT_LAST_USED_BY_THREAD.set(last);
    }
    BufferReference[] candidates = slots[mode.ordinal()];
    CallBuffers buffers = last[0] < candidates.length ? candidates[last[0]].tryAcquire() : null;
    if (buffers == null) {
      buffers = acquireIdleBuffers(mode, last);
    }
    return buffers != null ? buffers : addAndAcquireBuffers(mode, last);
  }

  void release(CallBuffers buffers) {
    if (isNative) {
      // The lock keeps the garbage collector from freeing native memory during the call: Java keeps
      // an object reachable until a lock on it is taken, and the buffers refer to this pool.
      synchronized (buffers) {
        buffers.release();
      }
    } else {
      buffers.release();
    }
  }

  /**
   * Acquires the first idle set of buffers and stores its index in {@code last}. Returns null if
   * none is idle.
   */
  private CallBuffers acquireIdleBuffers(CallMode mode, int[] last) {
    BufferReference[] candidates = slots[mode.ordinal()];
    for (int index = 0; index < candidates.length; index++) {
      CallBuffers buffers = candidates[index].tryAcquire();
      if (buffers != null) {
        last[0] = index;
        return buffers;
      }
    }
    return null;
  }

  /**
   * Adds a set of buffers to the pool, acquires it for the caller, and stores its index in {@code
   * last}.
   */
  private synchronized CallBuffers addAndAcquireBuffers(CallMode mode, int[] last) {
    requireOpen();
    // Another thread may have released its buffers while this thread waited for the lock.
    CallBuffers idle = acquireIdleBuffers(mode, last);
    if (idle != null) {
      return idle;
    }
    BufferReference[] current = slots[mode.ordinal()];
    int index = 0;
    while (index < current.length && current[index].buffers.get() != null) {
      index++;
    }
    CallBuffers buffers = new CallBuffers(backend, metadata, mode);
    buffers.tryAcquire();
    BufferReference[][] changed = slots.clone();
    changed[mode.ordinal()] = Arrays.copyOf(current, Math.max(current.length, index + 1));
    changed[mode.ordinal()][index] = newBufferReference(buffers, index);
    slots = changed;
    last[0] = index;
    return buffers;
  }

  private BufferReference newBufferReference(CallBuffers buffers, int index) {
    boolean isRegular = index == 0 || index < Runtime.getRuntime().availableProcessors();
    Reference<CallBuffers> reference =
        isRegular ? new SoftReference<>(buffers) : new WeakReference<>(buffers);
    if (!isNative) {
      return new BufferReference(reference, null);
    }
    buffers.backendOwner = this;
    return new BufferReference(
        reference, NativeMemoryCleaner.freeWhenCollected(buffers, buffers.evaluator::close));
  }

  void requireOpen() {
    if (closed) {
      throw new IllegalStateException("The policy is closed");
    }
  }

  /** Refuses new calls, waits for the running ones, and frees the backend. */
  synchronized void close() {
    closed = true;
    BufferReference[][] open = slots;
    slots = EMPTY_SLOT_TABLE;
    for (BufferReference[] ofMode : open) {
      for (BufferReference slot : ofMode) {
        CallBuffers buffers = slot.buffers.get();
        while (buffers != null && !buffers.tryAcquire()) {
          LockSupport.parkNanos(CLOSE_POLL_NANOS);
        }
        if (isNative) {
          slot.nativeEvaluator.free();
        }
      }
    }
    if (isNative) {
      nativeBackend.free();
    } else {
      backend.close();
    }
  }
}
