package org.sb2jvm.engine;

import com.sun.management.ThreadMXBean;
import java.lang.management.ManagementFactory;
import java.util.Arrays;
import java.util.List;
import java.util.function.Consumer;

/**
 * Runs the plain kernels until the JIT has compiled those on the Vector API.
 *
 * <p>Before it is compiled, the Vector API makes an object of every vector, and is many times
 * slower than a plain loop. So a short-lived daemon thread calls each vector loop until it stops
 * allocating, and only then do policies use them. Both kinds of kernels give the same bits.
 */
final class VectorWarmUp extends VectorStandIn implements Runnable {
  /**
   * The count with which a loop's method returns at once. The JIT compiles a method after some
   * thousands of calls, and these make no garbage. The few real calls give it the loop's profile.
   */
  static final int IDLE = -1;

  private static final int IDLE_CALLS_A_ROUND = 500;
  private static final int QUICK_ROUNDS = 12;
  private static final int FEW_BYTES = 500;

  /**
   * How long to wait for all loops together. Some never stop allocating on JDK 17 if the host has
   * used vectors of other sizes, and are then still faster than the plain ones.
   */
  private static final long PATIENCE_NANOS = 15_000_000_000L;

  /** The turns of a loop in a real call. */
  private static final int TURNS = 24;

  private volatile Kernels current = this;
  private volatile boolean failed;

  /** Called by name from {@link KernelChoice}. Returns null on GraalVM. */
  static Kernels kernels() {
    // The full check is slow, and comes after the weights are laid out. This is its commonest no.
    if (System.getProperty("java.vm.version", "").contains("jvmci")) {
      return null;
    }
    // As a named module, the core does not require the Vector API, or javac would warn its users.
    Module vectorApi = ModuleLayer.boot().findModule("jdk.incubator.vector").orElseThrow();
    VectorWarmUp.class.getModule().addReads(vectorApi);
    VectorWarmUp kernels = new VectorWarmUp();
    Thread thread = new Thread(null, kernels, "sb2jvm-warm-up", 0, false);
    thread.setDaemon(true);
    thread.start();
    return kernels;
  }

  @Override
  String name() {
    return !failed && isSupported() ? "vector" : super.name();
  }

  @Override
  Kernels current() {
    return current;
  }

  private static boolean isSupported() {
    try {
      return VectorSupport.isFast();
    } catch (RuntimeException | LinkageError e) {
      // This is not HotSpot, or its management module was left out.
      return false;
    }
  }

  @Override
  public void run() {
    try {
      if (isSupported()) {
        ThreadMXBean threads = (ThreadMXBean) ManagementFactory.getThreadMXBean();
        long start = System.nanoTime();
        for (Consumer<int[]> loop : loops()) {
          compile(loop, threads, start);
        }
        current = new VectorKernels();
      }
    } catch (InterruptedException | RuntimeException | LinkageError e) {
      // The host is stopping, or this JDK's Vector API is not the one that we compiled against.
      failed = true;
    }
  }

  /** Returns when a real call makes less garbage than its first few vectors would. */
  private static void compile(Consumer<int[]> loop, ThreadMXBean threads, long start)
      throws InterruptedException {
    int[] idle = new int[IDLE_CALLS_A_ROUND];
    Arrays.fill(idle, IDLE);
    for (int round = 0;
        round < QUICK_ROUNDS || System.nanoTime() - start < PATIENCE_NANOS;
        round++) {
      int[] real = {TURNS + round % 4};
      long before = threads.getCurrentThreadAllocatedBytes();
      loop.accept(real);
      if (threads.getCurrentThreadAllocatedBytes() - before < FEW_BYTES) {
        return;
      }
      loop.accept(idle);
      Thread.sleep(1 + 4 * Math.max(0, round - QUICK_ROUNDS));
    }
  }

  /**
   * Returns a caller of each method that uses the Vector API, which takes the turns of some calls.
   * Each caller repeats the calls itself, and so stays cold. The JIT would compile a hot caller
   * with the method inlined, and might never compile the method itself.
   */
  private static List<Consumer<int[]>> loops() {
    Kernels kernels = new VectorKernels();
    float[] x = new float[VectorTiles.ROWS * VectorTiles.LINE];
    float[] out = new float[x.length];
    int[] inputs = Shapes.range(TURNS + 4);
    int[] places = new int[2 * VectorTiles.ROWS];
    return List.of(
        calls -> {
          for (int turns : calls) {
            VectorRow.eight(x, 0, 1, x, x, listOrNull(inputs, turns), turns, out, 0);
          }
        },
        calls -> {
          for (int turns : calls) {
            VectorRow.four(x, 0, 1, x, x, listOrNull(inputs, turns), turns, out, 0);
          }
        },
        calls -> {
          for (int turns : calls) {
            VectorRow.split(x, x, x, turns, out, 0);
          }
        },
        calls -> {
          if (!VectorTiles.WHOLE_PANELS) {
            return;
          }
          for (int turns : calls) {
            VectorTileLoops.four(
                x, 0, listOrNull(inputs, turns), turns, x, x, places, out, places, 0);
          }
        },
        calls -> {
          for (int turns : calls) {
            VectorTileLoops.two(
                x, 0, 1, listOrNull(inputs, turns), turns, x, x, places, out, places, 0);
          }
        },
        calls -> {
          for (int turns : calls) {
            VectorTileLoops.one(
                x, 0, 1, listOrNull(inputs, turns), turns, x, x, places, out, places, 0);
          }
        },
        calls -> {
          for (int turns : calls) {
            VectorTiles.copyRun(x, places, 0, out, 0, size(turns));
          }
        },
        calls -> {
          for (int turns : calls) {
            VectorTiles.addRows(x, size(turns), out);
          }
        },
        calls -> {
          for (int turns : calls) {
            VectorKernels.relu(out, 0, size(turns));
          }
        },
        calls -> {
          for (int turns : calls) {
            kernels.tanh(x, 1, 0, out, size(turns));
          }
        },
        calls -> {
          for (int turns : calls) {
            kernels.clip(x, 0, 1, out, size(turns));
          }
        },
        calls -> {
          for (int turns : calls) {
            kernels.add(x, x, out, size(turns));
          }
        },
        calls -> {
          for (int turns : calls) {
            kernels.subtract(x, x, out, size(turns));
          }
        },
        calls -> {
          for (int turns : calls) {
            kernels.times(x, x, out, size(turns));
          }
        },
        calls -> {
          for (int turns : calls) {
            kernels.divide(x, x, out, size(turns));
          }
        });
  }

  private static int[] listOrNull(int[] inputs, int turns) {
    return turns % 2 == 0 ? inputs : null;
  }

  private static int size(int turns) {
    return turns == IDLE ? IDLE : turns * VectorKernels.LANES;
  }
}
