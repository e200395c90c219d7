package org.sb2jvm.engine;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.sb2jvm.engine.Graph.X;

import com.sun.management.ThreadMXBean;
import java.lang.management.ManagementFactory;
import java.lang.ref.WeakReference;
import java.util.List;
import java.util.Map;
import java.util.Random;
import org.junit.jupiter.api.Test;

/** Plans share their weights, and tensors share their buffers. */
class MemoryTest {
  private static final ThreadMXBean THREADS = (ThreadMXBean) ManagementFactory.getThreadMXBean();

  private final Random random = new Random(0);

  @Test
  void furtherPlansDoNotCopyTheWeights() {
    Graph graph = new Graph(64 * 4 * 4);
    String image = graph.conv(random, graph.shaped(X, 64, 4, 4), 64, 1000, 4, 1, 0);
    graph.output(graph.dense(random, graph.shaped(image, 1000), 1000, 1000), 1000);
    OnnxFile file = OnnxFile.parse(graph.model().toBytes());
    Program.plan(file, List.of(X), List.of("y"));

    long before = THREADS.getCurrentThreadAllocatedBytes();
    Program other = Program.plan(file, List.of(X), List.of("y"));
    other.group(other.groupSizes.length - 1);
    long allocated = THREADS.getCurrentThreadAllocatedBytes() - before;

    assertTrue(allocated < 1_000_000, "Each layer has 4 MB, and planning took " + allocated);
  }

  @Test
  void resNet18RunsInAFewBuffers() {
    int size = 3 * 224 * 224;
    Graph graph = new Graph(size);
    String x = graph.node("Relu", graph.conv(random, graph.shaped(X, 3, 224, 224), 3, 64, 7, 2, 3));
    Map<String, Object> pool =
        Map.of(
            "kernel_shape", List.of(3, 3), "strides", List.of(2, 2), "pads", List.of(1, 1, 1, 1));
    x = graph.node("MaxPool", pool, x);
    int channels = 64;
    for (int filters : new int[] {64, 64, 128, 128, 256, 256, 512, 512}) {
      int stride = filters / channels;
      String inner = graph.node("Relu", graph.conv(random, x, channels, filters, 3, stride, 1));
      inner = graph.conv(random, inner, filters, filters, 3, 1, 1);
      inner =
          graph.node("Mul", inner, graph.floats(Graph.numbers(random, filters, 1), filters, 1, 1));
      String shortcut = stride == 1 ? x : graph.conv(random, x, channels, filters, 1, stride, 0);
      x = graph.node("Relu", graph.node("Add", inner, shortcut));
      channels = filters;
    }
    x = graph.node("ReduceMean", Map.of("axes", List.of(2, 3), "keepdims", 0), x);
    graph.output(graph.dense(random, x, 512, 6), 6);
    float[] image = Graph.numbers(random, size, 1);

    Program program = graph.plan(new FmaKernels());

    assertTrue(program.single.memorySize() < 3_000_000, program.single.memorySize() + " numbers");
    float[] expected = graph.run(new Kernels(), image);
    assertArrayEquals(expected, graph.run(program.newWorkspace(), image), 1e-4f);
    assertTrue(Math.abs(expected[0]) > 1e-2);
  }

  @Test
  void aDroppedWorkspaceIsCollected() {
    Graph graph = new Graph(8);
    Program program = graph.output(graph.dense(random, X, 8, 8), 8).plan(KernelChoice.BEST);
    WeakReference<Workspace> dropped = new WeakReference<>(program.newWorkspace());
    System.gc();
    assertNull(dropped.get());
    graph.run(program.newWorkspace(), new float[8]);
  }
}
