package org.sb2jvm.engine;

import com.sun.management.ThreadMXBean;
import java.lang.management.ManagementFactory;
import java.util.Arrays;
import java.util.List;
import java.util.function.Consumer;

/**
 * Runs plain inner loops until the JIT has compiled the loops that use the Vector API.
 *
 * <p>Before it is compiled, the Vector API makes an object of every vector, and is many times
 * slower than a plain loop. So a short-lived daemon thread calls each vector loop until it stops
 * allocating, and only then do policies use them. Both kinds of kernels give the same bits.
 */
final class VectorWarmUp extends WarmUpKernels implements Runnable {
  /**
   * A Vector API method returns at once when it is given this count. The JIT compiles a method
   * after some thousands of calls, and such empty calls make no garbage. A few real calls give the
   * JIT the loop's profile.
   */
  static final int NO_OP_LENGTH_MARKER = -1;

  private static final int NO_OP_CALLS_PER_ROUND = 500;
  private static final int ROUNDS_BEFORE_BACKOFF = 12;
  private static final int MAX_BYTES_ALLOCATED_ONCE_COMPILED = 500;

  /**
   * The warm-up stops waiting for the JIT after this long. On JDK 17, some vector loops never stop
   * allocating if the application has used vectors of other sizes, and they are then still faster
   * than the plain loops.
   */
  private static final long TIMEOUT_NANOS = 15_000_000_000L;

  /** A warm-up call that does real work runs its vector loop for about this many iterations. */
  private static final int LOOP_ITERATIONS_PER_REAL_CALL = 24;

  private volatile Kernels current = this;
  private volatile boolean failed;

  /**
   * Starts the thread that warms up the Vector API, and returns inner loops that switch to that API
   * once it is warm. Returns null on GraalVM. {@link KernelChoice} calls this by reflection.
   */
  static Kernels createIfSupported() {
    // The full test of SIMD support is slow, so it runs only after the weights are laid out. This
    // quick test catches its commonest failure, the Graal compiler.
    if (System.getProperty("java.vm.version", "").contains("jvmci")) {
      return null;
    }
    // The core adds the Vector API's module at run time. If its module descriptor required that
    // incubator module, javac would warn its users.
    Module vectorApi = ModuleLayer.boot().findModule("jdk.incubator.vector").orElseThrow();
    VectorWarmUp.class.getModule().addReads(vectorApi);
    VectorWarmUp kernels = new VectorWarmUp();
    Thread thread = new Thread(null, kernels, "sb2jvm-warm-up", 0, false);
    thread.setDaemon(true);
    thread.start();
    return kernels;
  }

  @Override
  String displayName() {
    return !failed && isVectorApiFast() ? "vector" : super.displayName();
  }

  @Override
  Kernels fastestWarmedUpKernels() {
    return current;
  }

  private static boolean isVectorApiFast() {
    try {
      return VectorSupport.compilesToSimd();
    } catch (RuntimeException | LinkageError e) {
      // The JVM's flags cannot be read, because it is not HotSpot or its management module was left
      // out.
      return false;
    }
  }

  @Override
  public void run() {
    try {
      if (isVectorApiFast()) {
        ThreadMXBean threads = (ThreadMXBean) ManagementFactory.getThreadMXBean();
        long start = System.nanoTime();
        for (Consumer<int[]> loop : vectorLoopCallers()) {
          callUntilJitCompiled(loop, threads, start);
        }
        current = new VectorKernels();
      }
    } catch (InterruptedException | RuntimeException | LinkageError e) {
      // The warm-up failed because the application is stopping, or because this JDK's Vector API
      // differs from the one that we compiled against.
      failed = true;
    }
  }

  /**
   * Calls a vector loop until the JIT has compiled it. A compiled loop is recognised by allocating
   * almost nothing.
   */
  private static void callUntilJitCompiled(Consumer<int[]> loop, ThreadMXBean threads, long start)
      throws InterruptedException {
    int[] idle = new int[NO_OP_CALLS_PER_ROUND];
    Arrays.fill(idle, NO_OP_LENGTH_MARKER);
    for (int round = 0;
        round < ROUNDS_BEFORE_BACKOFF || System.nanoTime() - start < TIMEOUT_NANOS;
        round++) {
      int[] real = {LOOP_ITERATIONS_PER_REAL_CALL + round % 4};
      long before = threads.getCurrentThreadAllocatedBytes();
      loop.accept(real);
      if (threads.getCurrentThreadAllocatedBytes() - before < MAX_BYTES_ALLOCATED_ONCE_COMPILED) {
        return;
      }
      loop.accept(idle);
      Thread.sleep(1 + 4 * Math.max(0, round - ROUNDS_BEFORE_BACKOFF));
    }
  }

  /**
   * Returns a caller for each method that uses the Vector API. A caller takes an array of loop
   * counts, and makes one call for each. It is itself called rarely, because the JIT would inline
   * the method into a hot caller and might never compile the method itself.
   */
  private static List<Consumer<int[]>> vectorLoopCallers() {
    Kernels kernels = new VectorKernels();
    float[] x =
        new float[VectorFiveRowProduct.ROWS_PER_TILE * VectorFiveRowProduct.SCRATCH_ROW_STRIDE];
    float[] out = new float[x.length];
    int[] inputs = Shapes.indicesBelow(LOOP_ITERATIONS_PER_REAL_CALL + 4);
    int[] places = new int[2 * VectorFiveRowProduct.ROWS_PER_TILE];
    return List.of(
        calls -> {
          for (int count : calls) {
            VectorRowProduct.computeEightOutputVectors(
                x, 0, 1, x, x, indicesIfEven(inputs, count), count, out, 0);
          }
        },
        calls -> {
          for (int count : calls) {
            VectorRowProduct.computeFourOutputVectors(
                x, 0, 1, x, x, indicesIfEven(inputs, count), count, out, 0);
          }
        },
        calls -> {
          for (int count : calls) {
            VectorRowProduct.computeWithFourPartialSums(x, x, x, count, out, 0);
          }
        },
        calls -> {
          if (!VectorFiveRowProduct.FOUR_VECTORS_SPAN_WEIGHT_PANEL) {
            return;
          }
          for (int count : calls) {
            VectorTileLoops.computeFourOutputVectors(
                x, 0, indicesIfEven(inputs, count), count, x, x, places, out, places, 0);
          }
        },
        calls -> {
          for (int count : calls) {
            VectorTileLoops.computeTwoOutputVectors(
                x, 0, 1, indicesIfEven(inputs, count), count, x, x, places, out, places, 0);
          }
        },
        calls -> {
          for (int count : calls) {
            VectorTileLoops.computeOneOutputVector(
                x, 0, 1, indicesIfEven(inputs, count), count, x, x, places, out, places, 0);
          }
        },
        calls -> {
          for (int count : calls) {
            VectorFiveRowProduct.copyContiguousRunOfEachRow(
                x, places, 0, out, 0, iterationsToFloats(count));
          }
        },
        calls -> {
          for (int count : calls) {
            VectorFiveRowProduct.sumFiveRows(x, iterationsToFloats(count), out);
          }
        },
        calls -> {
          for (int count : calls) {
            VectorKernels.relu(out, 0, iterationsToFloats(count));
          }
        },
        calls -> {
          for (int count : calls) {
            kernels.tanh(x, 1, 0, out, iterationsToFloats(count));
          }
        },
        calls -> {
          for (int count : calls) {
            kernels.clip(x, 0, 1, out, iterationsToFloats(count));
          }
        },
        calls -> {
          for (int count : calls) {
            kernels.add(x, x, out, iterationsToFloats(count));
          }
        },
        calls -> {
          for (int count : calls) {
            kernels.subtract(x, x, out, iterationsToFloats(count));
          }
        },
        calls -> {
          for (int count : calls) {
            kernels.multiplyElementwise(x, x, out, iterationsToFloats(count));
          }
        },
        calls -> {
          for (int count : calls) {
            kernels.divide(x, x, out, iterationsToFloats(count));
          }
        });
  }

  private static int[] indicesIfEven(int[] inputs, int iterations) {
    return iterations % 2 == 0 ? inputs : null;
  }

  private static int iterationsToFloats(int iterations) {
    return iterations == NO_OP_LENGTH_MARKER
        ? NO_OP_LENGTH_MARKER
        : iterations * VectorKernels.LANES;
  }
}
