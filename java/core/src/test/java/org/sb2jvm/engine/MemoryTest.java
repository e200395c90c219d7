package org.sb2jvm.engine;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.sb2jvm.engine.TestGraphBuilder.X;

import com.sun.management.ThreadMXBean;
import java.lang.management.ManagementFactory;
import java.lang.ref.WeakReference;
import java.util.List;
import java.util.Map;
import java.util.Random;
import org.junit.jupiter.api.Test;

/** Tests that execution plans share their weights, and that tensors share their buffers. */
class MemoryTest {
  private static final ThreadMXBean THREADS = (ThreadMXBean) ManagementFactory.getThreadMXBean();

  private final Random random = new Random(0);

  @Test
  void furtherPlansDoNotCopyTheWeights() {
    TestGraphBuilder graph = new TestGraphBuilder(64 * 4 * 4);
    String image = graph.addConvolution(random, graph.addReshape(X, 64, 4, 4), 64, 1000, 4, 1, 0);
    graph.setOutput(graph.addDenseLayer(random, graph.addReshape(image, 1000), 1000, 1000), 1000);
    OnnxFile file = OnnxFile.parse(graph.toModelProto().toBytes());
    Program.plan(file, List.of(X), List.of("y"));

    long before = THREADS.getCurrentThreadAllocatedBytes();
    Program other = Program.plan(file, List.of(X), List.of("y"));
    other.planForRowGroup(other.groupSizes.length - 1);
    long allocated = THREADS.getCurrentThreadAllocatedBytes() - before;

    assertTrue(allocated < 1_000_000, "Each layer has 4 MB, and planning took " + allocated);
  }

  @Test
  void resNet18RunsInAFewBuffers() {
    int size = 3 * 224 * 224;
    TestGraphBuilder graph = new TestGraphBuilder(size);
    String x =
        graph.addNode(
            "Relu", graph.addConvolution(random, graph.addReshape(X, 3, 224, 224), 3, 64, 7, 2, 3));
    Map<String, Object> pool =
        Map.of(
            "kernel_shape", List.of(3, 3), "strides", List.of(2, 2), "pads", List.of(1, 1, 1, 1));
    x = graph.addNode("MaxPool", pool, x);
    int channels = 64;
    for (int filters : new int[] {64, 64, 128, 128, 256, 256, 512, 512}) {
      int stride = filters / channels;
      String inner =
          graph.addNode("Relu", graph.addConvolution(random, x, channels, filters, 3, stride, 1));
      inner = graph.addConvolution(random, inner, filters, filters, 3, 1, 1);
      inner =
          graph.addNode(
              "Mul",
              inner,
              graph.addFloatConstant(
                  TestGraphBuilder.randomNumbers(random, filters, 1), filters, 1, 1));
      String shortcut =
          stride == 1 ? x : graph.addConvolution(random, x, channels, filters, 1, stride, 0);
      x = graph.addNode("Relu", graph.addNode("Add", inner, shortcut));
      channels = filters;
    }
    x = graph.addNode("ReduceMean", Map.of("axes", List.of(2, 3), "keepdims", 0), x);
    graph.setOutput(graph.addDenseLayer(random, x, 512, 6), 6);
    float[] image = TestGraphBuilder.randomNumbers(random, size, 1);

    Program program = graph.planProgram(new FmaKernels());

    assertTrue(
        program.singleRowPlan.totalBufferLength() < 3_000_000,
        program.singleRowPlan.totalBufferLength() + " numbers");
    float[] expected = graph.run(new Kernels(), image);
    assertArrayEquals(expected, graph.run(program.newWorkspace(), image), 1e-4f);
    assertTrue(Math.abs(expected[0]) > 1e-2);
  }

  @Test
  void aDroppedWorkspaceIsCollected() {
    TestGraphBuilder graph = new TestGraphBuilder(8);
    Program program =
        graph
            .setOutput(graph.addDenseLayer(random, X, 8, 8), 8)
            .planProgram(KernelChoice.FASTEST_KERNELS);
    WeakReference<Workspace> dropped = new WeakReference<>(program.newWorkspace());
    System.gc();
    assertNull(dropped.get());
    graph.run(program.newWorkspace(), new float[8]);
  }
}
