package org.sb2jvm;

import java.lang.ref.PhantomReference;
import java.lang.ref.ReferenceQueue;
import java.util.HashSet;
import java.util.Set;

/**
 * Frees native memory when its owner asks, or else after its owner is collected. Some policies are
 * never closed: one that Spark broadcasts, for example.
 *
 * <p>Java 8 has no {@code Cleaner}. The thread that stands in for it ends when all is freed, so
 * that it does not keep an application's class loader alive.
 */
final class NativeMemory extends PhantomReference<Object> {
  private static final ReferenceQueue<Object> RELEASED = new ReferenceQueue<>();

  /**
   * The cleaner thread runs while this set has a reference in it. The set is also the lock that
   * guards it.
   */
  private static final Set<NativeMemory> AWAITED = new HashSet<>();

  private Runnable release;

  private NativeMemory(Object owner, Runnable release) {
    super(owner, RELEASED);
    this.release = release;
  }

  static NativeMemory of(Object owner, Runnable release) {
    NativeMemory memory = new NativeMemory(owner, release);
    synchronized (AWAITED) {
      if (AWAITED.isEmpty()) {
        Thread cleaner = new Thread(NativeMemory::freeUntilNoneIsLeft, "sb2jvm-cleaner");
        cleaner.setDaemon(true);
        cleaner.start();
      }
      AWAITED.add(memory);
    }
    return memory;
  }

  /** Frees the memory, unless that is done already. */
  synchronized void free() {
    Runnable pending = release;
    release = null;
    enqueue();
    if (pending != null) {
      pending.run();
    }
  }

  private static void freeUntilNoneIsLeft() {
    boolean anyLeft = true;
    while (anyLeft) {
      try {
        NativeMemory memory = (NativeMemory) RELEASED.remove();
        synchronized (AWAITED) {
          AWAITED.remove(memory);
          anyLeft = !AWAITED.isEmpty();
        }
        memory.free();
      } catch (InterruptedException | PolicyException e) {
        // The cleaner thread has no caller to report to, and must go on for the other memory.
        continue;
      }
    }
  }
}
