package org.sb2jvm;

import java.lang.ref.Reference;
import java.lang.ref.SoftReference;
import java.lang.ref.WeakReference;
import java.util.Arrays;
import java.util.concurrent.locks.LockSupport;
import org.sb2jvm.spi.Backend;

/**
 * Lends lanes to calls, and owns the backend behind them.
 *
 * <p>Scratch memory follows the calls that overlap, not the runners, so a runner is small and has
 * nothing to free. A thread returns to the lane that it last got, so threads soon stop writing to
 * the same memory. Closing takes every lane and keeps it.
 *
 * <p>The collector takes idle lanes back. One lane for each processor is held softly, and stays
 * while it is in regular use. Further lanes serve only a burst of threads that were interrupted in
 * mid-call; they are held weakly, and go at the next collection.
 */
final class BufferPool {
  /** The index of each thread's last lane. An {@code int[]} pins no class loader to the thread. */
  private static final ThreadLocal<int[]> LAST_SLOT = new ThreadLocal<>();

  private static final Slot[][] NO_SLOTS = new Slot[CallMode.values().length][0];
  private static final long CLOSE_POLL_NANOS = 100_000;

  private final Backend backend;
  private final Metadata metadata;
  private final boolean isNative;
  private final NativeMemory nativeBackend;

  /** Indexed by mode, and replaced whole on each change. */
  private volatile Slot[][] slots = NO_SLOTS;

  private volatile boolean closed;

  /** A lane's place in the pool. */
  private static final class Slot {
    final Reference<CallBuffers> buffers;

    /** Null on the Java engine. */
    final NativeMemory nativeEvaluator;

    Slot(Reference<CallBuffers> buffers, NativeMemory nativeEvaluator) {
      this.buffers = buffers;
      this.nativeEvaluator = nativeEvaluator;
    }

    /** Returns the lane, now held by the caller; null if it is busy or was collected. */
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

  /** Returns a lane for the caller alone, who must {@link #release} it. */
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
      // The language keeps an object reachable until it is locked, and the lane refers to this
      // pool. So neither's native memory is freed under the call.
      synchronized (buffers) {
        buffers.release();
      }
    } else {
      buffers.release();
    }
  }

  /** Takes the first idle lane and notes its index in {@code last}; null if there is none. */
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

  /** Adds a lane, which the caller then holds, and notes its index in {@code last}. */
  private synchronized CallBuffers add(CallMode mode, int[] last) {
    requireOpen();
    // Any number of threads may have waited for this lock, while lanes became idle.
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
