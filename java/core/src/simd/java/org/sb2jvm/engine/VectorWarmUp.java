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
final class VectorWarmUp extends WarmUpKernels implements Runnable {
  /**
   * Given this count, a loop's method returns at once. The JIT compiles a method after some
   * thousands of calls, and such calls make no garbage. A few real calls give the JIT the loop's
   * profile.
   */
  static final int EMPTY_CALL = -1;

  private static final int EMPTY_CALLS_A_ROUND = 500;
  private static final int QUICK_ROUNDS = 12;
  private static final int FEW_BYTES = 500;

  /**
   * The warm-up gives up waiting after this long. On JDK 17, some loops never stop allocating if
   * the application has used vectors of other sizes, and they are then still faster than the plain
   * ones.
   */
  private static final long TIMEOUT_NANOS = 15_000_000_000L;

  /** A real call during the warm-up runs its loop about this many times. */
  private static final int ITERATIONS = 24;

  private volatile Kernels current = this;
  private volatile boolean failed;

  /**
   * Starts the warm-up and returns these kernels, or returns null on GraalVM. {@link KernelChoice}
   * calls this by reflection.
   */
  static Kernels kernels() {
    // The full check in VectorSupport is slow, so it runs only after the weights are laid out. This
    // quick test catches its commonest failure.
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
      // The JVM is not HotSpot, or its management module was left out.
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

  /**
   * Calls a loop until the JIT has compiled it, which shows in that a real call allocates almost
   * nothing.
   */
  private static void compile(Consumer<int[]> loop, ThreadMXBean threads, long start)
      throws InterruptedException {
    int[] idle = new int[EMPTY_CALLS_A_ROUND];
    Arrays.fill(idle, EMPTY_CALL);
    for (int round = 0;
        round < QUICK_ROUNDS || System.nanoTime() - start < TIMEOUT_NANOS;
        round++) {
      int[] real = {ITERATIONS + round % 4};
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
   * Returns a caller for each method that uses the Vector API. A caller takes an array of loop
   * counts, and makes one call for each. It is itself called rarely, because the JIT would inline
   * the method into a hot caller and might never compile the method itself.
   */
  private static List<Consumer<int[]>> loops() {
    Kernels kernels = new VectorKernels();
    float[] x = new float[VectorTiles.ROWS * VectorTiles.LINE];
    float[] out = new float[x.length];
    int[] inputs = Shapes.range(ITERATIONS + 4);
    int[] places = new int[2 * VectorTiles.ROWS];
    return List.of(
        calls -> {
          for (int iterations : calls) {
            VectorRow.eight(x, 0, 1, x, x, listOrNull(inputs, iterations), iterations, out, 0);
          }
        },
        calls -> {
          for (int iterations : calls) {
            VectorRow.four(x, 0, 1, x, x, listOrNull(inputs, iterations), iterations, out, 0);
          }
        },
        calls -> {
          for (int iterations : calls) {
            VectorRow.split(x, x, x, iterations, out, 0);
          }
        },
        calls -> {
          if (!VectorTiles.WHOLE_PANELS) {
            return;
          }
          for (int iterations : calls) {
            VectorTileLoops.four(
                x, 0, listOrNull(inputs, iterations), iterations, x, x, places, out, places, 0);
          }
        },
        calls -> {
          for (int iterations : calls) {
            VectorTileLoops.two(
                x, 0, 1, listOrNull(inputs, iterations), iterations, x, x, places, out, places, 0);
          }
        },
        calls -> {
          for (int iterations : calls) {
            VectorTileLoops.one(
                x, 0, 1, listOrNull(inputs, iterations), iterations, x, x, places, out, places, 0);
          }
        },
        calls -> {
          for (int iterations : calls) {
            VectorTiles.copyRun(x, places, 0, out, 0, size(iterations));
          }
        },
        calls -> {
          for (int iterations : calls) {
            VectorTiles.addRows(x, size(iterations), out);
          }
        },
        calls -> {
          for (int iterations : calls) {
            VectorKernels.relu(out, 0, size(iterations));
          }
        },
        calls -> {
          for (int iterations : calls) {
            kernels.tanh(x, 1, 0, out, size(iterations));
          }
        },
        calls -> {
          for (int iterations : calls) {
            kernels.clip(x, 0, 1, out, size(iterations));
          }
        },
        calls -> {
          for (int iterations : calls) {
            kernels.add(x, x, out, size(iterations));
          }
        },
        calls -> {
          for (int iterations : calls) {
            kernels.subtract(x, x, out, size(iterations));
          }
        },
        calls -> {
          for (int iterations : calls) {
            kernels.times(x, x, out, size(iterations));
          }
        },
        calls -> {
          for (int iterations : calls) {
            kernels.divide(x, x, out, size(iterations));
          }
        });
  }

  private static int[] listOrNull(int[] inputs, int iterations) {
    return iterations % 2 == 0 ? inputs : null;
  }

  private static int size(int iterations) {
    return iterations == EMPTY_CALL ? EMPTY_CALL : iterations * VectorKernels.LANES;
  }
}
