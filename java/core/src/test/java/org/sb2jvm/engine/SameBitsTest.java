package org.sb2jvm.engine;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.sb2jvm.engine.Graph.X;

import java.util.Arrays;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;

/** A JVM changes kernels as it warms up, so they must agree to the last bit. */
class SameBitsTest {
  private static final int[] WIDTHS = {1, 4, 9, 16, 24, 33, 64, 70, 100, 130, 600};
  private static final List<String> ACTIVATIONS = List.of("Relu", "Relu", "Tanh", "Sigmoid");
  private static final int[] BATCHES = {1, 6, 31, 123, 260};

  private final Random random = new Random(0);

  @Test
  void denseNetworks() {
    for (int i = 0; i < 30; i++) {
      int inputs = WIDTHS[random.nextInt(WIDTHS.length)];
      Graph graph = new Graph(inputs);
      String value = graph.node("Clip", X, graph.scalar(-1), graph.scalar(2));
      int depth = inputs;
      for (int layer = 0; layer < 3; layer++) {
        int width = WIDTHS[random.nextInt(WIDTHS.length - (depth > 200 ? 3 : 0))];
        value = graph.dense(random, value, depth, width);
        value = graph.node(ACTIVATIONS.get(random.nextInt(ACTIVATIONS.size())), value);
        depth = width;
      }
      assertAllAgree(graph.output(value, depth), BATCHES[i % BATCHES.length], inputs);
    }
  }

  @Test
  void convolutionalNetworks() {
    for (int filters : new int[] {5, 16, 40, 64, 100}) {
      Graph graph = new Graph(3 * 14 * 14);
      String image = graph.conv(random, graph.shaped(X, 3, 14, 14), 3, filters, 3, 1, 1);
      image = graph.conv(random, graph.node("Relu", image), filters, 24, 3, 2, 0);
      String flat = graph.shaped(graph.node("Relu", image), 24 * 6 * 6);
      graph.output(graph.dense(random, flat, 24 * 6 * 6, 7), 7);
      assertAllAgree(graph, 2, 3 * 14 * 14);
    }
  }

  @Test
  void aLargeLayerAfterAConvolution() {
    Graph graph = new Graph(8 * 9 * 9);
    String image = graph.conv(random, graph.shaped(X, 8, 9, 9), 8, 64, 3, 1, 0);
    String flat = graph.shaped(graph.node("Relu", image), 64 * 7 * 7);
    assertAllAgree(graph.output(graph.dense(random, flat, 64 * 7 * 7, 90), 90), 2, 8 * 9 * 9);
  }

  private void assertAllAgree(Graph graph, int rows, int width) {
    float[][] x = new float[rows][];
    Arrays.setAll(x, row -> Graph.numbers(random, width, 1));
    float[][] warm = graph.runBatch(new VectorKernels(), x);
    assertArrayEquals(warm, graph.runBatch(new WarmUpKernels(), x));
    assertArrayEquals(graph.run(new VectorKernels(), x[0]), graph.run(new WarmUpKernels(), x[0]));
  }
}
