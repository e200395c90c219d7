package org.sb2jvm;

import java.lang.ref.PhantomReference;
import java.lang.ref.ReferenceQueue;
import java.util.HashSet;
import java.util.Set;

/**
 * Frees native memory when its owner asks, or else after its owner is garbage collected. Some
 * policies are never closed: one that Spark broadcasts, for example.
 *
 * <p>Java 8 has no {@code Cleaner}, so this class runs a thread of its own. The thread ends when
 * all memory is freed, so that it does not keep an application's class loader alive.
 */
final class NativeMemoryCleaner extends PhantomReference<Object> {
  private static final ReferenceQueue<Object> COLLECTED_OWNERS_QUEUE = new ReferenceQueue<>();

  /**
   * This set holds the cleaners whose memory is not yet freed, and the cleaner thread runs until it
   * is empty. The set is also its own lock.
   */
  private static final Set<NativeMemoryCleaner> PENDING_CLEANERS = new HashSet<>();

  private Runnable release;

  private NativeMemoryCleaner(Object owner, Runnable release) {
    super(owner, COLLECTED_OWNERS_QUEUE);
    this.release = release;
  }

  static NativeMemoryCleaner freeWhenCollected(Object owner, Runnable release) {
    NativeMemoryCleaner memory = new NativeMemoryCleaner(owner, release);
    synchronized (PENDING_CLEANERS) {
      if (PENDING_CLEANERS.isEmpty()) {
        Thread cleaner = new Thread(NativeMemoryCleaner::runCleanerThreadLoop, "sb2jvm-cleaner");
        cleaner.setDaemon(true);
        cleaner.start();
      }
      PENDING_CLEANERS.add(memory);
    }
    return memory;
  }

  /** Frees the native memory, unless it has been freed already. */
  synchronized void free() {
    Runnable pending = release;
    release = null;
    enqueue();
    if (pending != null) {
      pending.run();
    }
  }

  private static void runCleanerThreadLoop() {
    boolean anyLeft = true;
    while (anyLeft) {
      try {
        NativeMemoryCleaner memory = (NativeMemoryCleaner) COLLECTED_OWNERS_QUEUE.remove();
        synchronized (PENDING_CLEANERS) {
          PENDING_CLEANERS.remove(memory);
          anyLeft = !PENDING_CLEANERS.isEmpty();
        }
        memory.free();
      } catch (InterruptedException | PolicyException e) {
        // The cleaner thread has no caller to report an error to, and must still free the remaining
        // memory.
        continue;
      }
    }
  }
}
