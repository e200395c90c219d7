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
   * Each thread remembers the index of the slot that it used last. The index is in an {@code
   * int[]}, because a class of ours would tie its class loader to the thread.
   */
  private static final ThreadLocal<int[]> LAST_SLOT = new ThreadLocal<>();

  private static final Slot[][] NO_SLOTS = new Slot[CallMode.values().length][0];
  private static final long CLOSE_POLL_NANOS = 100_000;

  private final Backend backend;
  private final Metadata metadata;
  private final boolean isNative;
  private final NativeMemory nativeBackend;

  /**
   * The slots are indexed by {@link CallMode}. Each change replaces the whole table, so reading it
   * needs no lock.
   */
  private volatile Slot[][] slots = NO_SLOTS;

  private volatile boolean closed;

  /** Refers to one set of buffers, without keeping it from the garbage collector. */
  private static final class Slot {
    final Reference<CallBuffers> buffers;

    /** This frees the set's evaluator on a native engine. It is null on the Java engine. */
    final NativeMemory nativeEvaluator;

    Slot(Reference<CallBuffers> buffers, NativeMemory nativeEvaluator) {
      this.buffers = buffers;
      this.nativeEvaluator = nativeEvaluator;
    }

    /**
     * Returns the buffers, which the caller now holds, or null if they are busy or were collected.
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
    // A graph that the engine cannot run must fail at load, not at the first call.
    release(acquire(CallMode.ACT));
    nativeBackend = isNative ? NativeMemory.of(this, backend::close) : null;
  }

  /** Returns buffers for the caller alone, who must {@link #release} them. */
  CallBuffers acquire(CallMode mode) {
    int[] last = LAST_SLOT.get();
    if (last == null) {
      last = new int[1];
      LAST_SLOT.set(last);
    }
    Slot[] candidates = slots[mode.ordinal()];
    CallBuffers buffers = last[0] < candidates.length ? candidates[last[0]].tryAcquire() : null;
    if (buffers == null) {
      buffers = search(mode, last);
    }
    return buffers != null ? buffers : add(mode, last);
  }

  void release(CallBuffers buffers) {
    if (isNative) {
      // Java keeps an object reachable until a lock on it is taken, and the buffers refer to this
      // pool. So the lock keeps the collector from freeing their native memory during the call.
      synchronized (buffers) {
        buffers.release();
      }
    } else {
      buffers.release();
    }
  }

  /**
   * Acquires the first idle set and notes its index in {@code last}. Returns null if none is idle.
   */
  private CallBuffers search(CallMode mode, int[] last) {
    Slot[] candidates = slots[mode.ordinal()];
    for (int index = 0; index < candidates.length; index++) {
      CallBuffers buffers = candidates[index].tryAcquire();
      if (buffers != null) {
        last[0] = index;
        return buffers;
      }
    }
    return null;
  }

  /** Adds a set of buffers, which the caller then holds, and notes its index in {@code last}. */
  private synchronized CallBuffers add(CallMode mode, int[] last) {
    requireOpen();
    // A set may have become idle while this thread waited for the lock.
    CallBuffers idle = search(mode, last);
    if (idle != null) {
      return idle;
    }
    Slot[] current = slots[mode.ordinal()];
    int index = 0;
    while (index < current.length && current[index].buffers.get() != null) {
      index++;
    }
    CallBuffers buffers = new CallBuffers(backend, metadata, mode);
    buffers.tryAcquire();
    Slot[][] changed = slots.clone();
    changed[mode.ordinal()] = Arrays.copyOf(current, Math.max(current.length, index + 1));
    changed[mode.ordinal()][index] = newSlot(buffers, index);
    slots = changed;
    last[0] = index;
    return buffers;
  }

  private Slot newSlot(CallBuffers buffers, int index) {
    boolean isRegular = index == 0 || index < Runtime.getRuntime().availableProcessors();
    Reference<CallBuffers> reference =
        isRegular ? new SoftReference<>(buffers) : new WeakReference<>(buffers);
    if (!isNative) {
      return new Slot(reference, null);
    }
    buffers.backendOwner = this;
    return new Slot(reference, NativeMemory.of(buffers, buffers.evaluator::close));
  }

  void requireOpen() {
    if (closed) {
      throw new IllegalStateException("The policy is closed");
    }
  }

  /** Refuses new calls, waits for the running ones, and frees the backend. */
  synchronized void close() {
    closed = true;
    Slot[][] open = slots;
    slots = NO_SLOTS;
    for (Slot[] ofMode : open) {
      for (Slot slot : ofMode) {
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
