package org.sb2jvm;

import java.util.Arrays;
import java.util.concurrent.locks.LockSupport;
import org.sb2jvm.spi.Backend;

/**
 * Lends lanes to calls, and owns the backend behind them.
 *
 * <p>Scratch and native memory grow with the calls that overlap, not with the runners, so a runner
 * is small and has nothing to free. A thread returns to the lane that it last got, so threads soon
 * stop writing to the same memory. Closing takes every lane and keeps it.
 */
final class LanePool {
  /** The index of each thread's last lane. An {@code int[]} pins no class loader to the thread. */
  private static final ThreadLocal<int[]> LAST_LANE = new ThreadLocal<>();

  private static final Lane[][] NO_LANES = new Lane[Mode.values().length][0];
  private static final long CLOSE_POLL_NANOS = 100_000;

  private final Backend backend;
  private final Metadata metadata;
  private final NativeMemory nativeMemory;

  /** Once this is collected, a native backend is freed. */
  private final Object owner = new Object();

  /** Indexed by mode, and replaced whole on each change. */
  private volatile Lane[][] lanes = NO_LANES;

  private volatile boolean closed;

  LanePool(Backend backend, Metadata metadata) {
    this.backend = backend;
    this.metadata = metadata;
    // A graph that the engine cannot run must fail at load, not at the first call.
    add(Mode.ACT).release();
    nativeMemory = backend instanceof JavaBackend ? null : NativeMemory.of(owner, backend);
  }

  /** Returns a lane for the caller alone, who must {@link #release} it. */
  Lane acquire(Mode mode) {
    int[] last = LAST_LANE.get();
    Lane[] candidates = lanes[mode.ordinal()];
    if (last != null && last[0] < candidates.length && candidates[last[0]].tryAcquire()) {
      return candidates[last[0]];
    }
    return search(mode, candidates, last);
  }

  void release(Lane lane) {
    if (nativeMemory != null) {
      // The language keeps a locked object reachable, so the cleaner cannot free the backend under
      // the call. The lock is not the pool's own, which close() holds while it waits for this lane.
      synchronized (owner) {
        lane.release();
      }
    } else {
      lane.release();
    }
  }

  private Lane search(Mode mode, Lane[] candidates, int[] last) {
    int index = 0;
    while (index < candidates.length && !candidates[index].tryAcquire()) {
      index++;
    }
    if (last == null) {
      LAST_LANE.set(new int[] {index});
    } else {
      last[0] = index;
    }
    return index < candidates.length ? candidates[index] : add(mode);
  }

  /** Adds a lane, which the caller then holds. */
  private synchronized Lane add(Mode mode) {
    requireOpen();
    Lane lane = new Lane(backend, metadata, mode);
    lane.tryAcquire();
    Lane[][] grown = lanes.clone();
    int count = grown[mode.ordinal()].length;
    grown[mode.ordinal()] = Arrays.copyOf(grown[mode.ordinal()], count + 1);
    grown[mode.ordinal()][count] = lane;
    lanes = grown;
    return lane;
  }

  void requireOpen() {
    if (closed) {
      throw new IllegalStateException("The policy is closed");
    }
  }

  /** Refuses new calls, waits for the running ones, and frees the backend. */
  synchronized void close() {
    closed = true;
    Lane[][] open = lanes;
    lanes = NO_LANES;
    for (Lane[] ofMode : open) {
      for (Lane lane : ofMode) {
        while (!lane.tryAcquire()) {
          LockSupport.parkNanos(CLOSE_POLL_NANOS);
        }
      }
    }
    if (nativeMemory == null) {
      backend.close();
    } else {
      nativeMemory.free();
    }
  }
}
