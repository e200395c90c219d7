package org.sb2jvm;

import java.lang.ref.PhantomReference;
import java.lang.ref.ReferenceQueue;
import java.util.HashSet;
import java.util.Set;
import org.sb2jvm.spi.Backend;

/**
 * Closes a native backend when its owner asks, or else after its owner is collected. Some policies
 * are never closed: one that Spark broadcasts, for example.
 *
 * <p>Java 8 has no {@code Cleaner}. The thread that stands in for it ends with the last open
 * backend, so that it does not keep an application's class loader alive.
 */
final class NativeMemory extends PhantomReference<Object> {
  private static final ReferenceQueue<Object> RELEASED = new ReferenceQueue<>();

  /** The references that the thread still waits for. It is also the lock for itself. */
  private static final Set<NativeMemory> AWAITED = new HashSet<>();

  private Backend backend;

  private NativeMemory(Object owner, Backend backend) {
    super(owner, RELEASED);
    this.backend = backend;
  }

  static NativeMemory of(Object owner, Backend backend) {
    NativeMemory memory = new NativeMemory(owner, backend);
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

  /** Closes the backend, unless it is closed already. */
  synchronized void free() {
    Backend open = backend;
    backend = null;
    enqueue();
    if (open != null) {
      open.close();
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
        // No caller is left to tell, and the other backends still need this thread.
        continue;
      }
    }
  }
}
