package org.sb2jvm.engine;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.sb2jvm.engine.TestGraphBuilder.X;

import com.sun.management.ThreadMXBean;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Random;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Tests which inner loops a fresh JVM picks under various flags, and that results do not change as
 * the JVM warms up.
 */
class KernelChoiceTest {
  private static final ThreadMXBean THREADS = (ThreadMXBean) ManagementFactory.getThreadMXBean();

  @ParameterizedTest
  @CsvSource({
    "--limit-modules=jdk.management, FmaKernels plain",
    "-XX:TieredStopAtLevel=1, VectorWarmUp plain",
    "-XX:-UseFMA, Kernels plain",
    "-XX:MaxVectorSize=8, VectorWarmUp plain",
    "-XX:MaxVectorSize=16, VectorKernels vector",
    "-XX:MaxVectorSize=64, VectorKernels vector"
  })
  void choosesKernelsThatWork(String flag, String kernels) throws IOException {
    Process jvm =
        new ProcessBuilder(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                flag.startsWith("--limit") ? "-ea" : "--add-modules=jdk.incubator.vector",
                "-XX:-PrintWarnings",
                flag,
                "-cp",
                System.getProperty("java.class.path"),
                KernelChoiceTest.class.getName())
            .redirectError(ProcessBuilder.Redirect.INHERIT)
            .start();
    assertEquals(kernels, new String(jvm.getInputStream().readAllBytes(), UTF_8));
  }

  /** Warms up this JVM's inner loops, tests them, and prints their class and display name. */
  public static void main(String[] args) throws InterruptedException {
    Random random = new Random(0);
    TestGraphBuilder graph = new TestGraphBuilder(24);
    String hidden =
        graph.addNode("Tanh", graph.addDenseLayer(random, graph.addNode("Mul", X, X), 24, 130));
    hidden = graph.addNode("Relu", graph.addDenseLayer(random, hidden, 130, 40));
    Program program =
        graph
            .setOutput(graph.addDenseLayer(random, hidden, 40, 4), 4)
            .planProgram(KernelChoice.FASTEST_KERNELS);
    Workspace workspace = program.newWorkspace();
    float[][][] x = new float[1][12][];
    Arrays.setAll(x[0], row -> TestGraphBuilder.randomNumbers(random, 24, 1));
    float[][][] cold = new float[1][12][4];
    workspace.runBatch(x, cold, 12);

    for (Thread thread : Thread.getAllStackTraces().keySet()) {
      if (thread.getName().equals("sb2jvm-warm-up")) {
        thread.join();
      }
    }
    float[][][] warm = new float[1][12][4];
    long before = THREADS.getCurrentThreadAllocatedBytes();
    for (int call = 0; call < 100; call++) {
      workspace.runBatch(x, warm, 12);
    }
    long garbage = THREADS.getCurrentThreadAllocatedBytes() - before;

    assertArrayEquals(cold, warm);
    // The limit shows that the JIT has compiled the vector loops: uncompiled, they would allocate a
    // hundred times as much.
    assertTrue(garbage < 1_000_000, garbage + " bytes");
    Kernels kernels = KernelChoice.FASTEST_KERNELS.fastestWarmedUpKernels();
    KernelsTest test = new KernelsTest(kernels);
    test.multipliesOneRow();
    test.multipliesBatches();
    test.computesElementwiseFunctions();
    System.out.print(kernels.getClass().getSimpleName() + " " + Program.kernels());
  }
}
