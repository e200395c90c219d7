package org.sb2jvm.engine;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.sb2jvm.engine.TestGraphBuilder.X;

import java.util.Arrays;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;

/**
 * Tests that the warm-up loops and the Vector API loops agree to the last bit, since a JVM switches
 * between them as it warms up.
 */
class KernelsAgreeBitwiseTest {
  private static final int[] WIDTHS = {1, 4, 9, 16, 24, 33, 64, 70, 100, 130, 600};
  private static final List<String> ACTIVATIONS = List.of("Relu", "Relu", "Tanh", "Sigmoid");
  private static final int[] BATCHES = {1, 6, 31, 123, 260};

  private final Random random = new Random(0);

  @Test
  void kernelsAgreeOnDenseNetworks() {
    for (int i = 0; i < 30; i++) {
      int inputs = WIDTHS[random.nextInt(WIDTHS.length)];
      TestGraphBuilder graph = new TestGraphBuilder(inputs);
      String value = graph.addNode("Clip", X, graph.addScalar(-1), graph.addScalar(2));
      int depth = inputs;
      for (int layer = 0; layer < 3; layer++) {
        int width = WIDTHS[random.nextInt(WIDTHS.length - (depth > 200 ? 3 : 0))];
        value = graph.addDenseLayer(random, value, depth, width);
        value = graph.addNode(ACTIVATIONS.get(random.nextInt(ACTIVATIONS.size())), value);
        depth = width;
      }
      assertKernelsAgreeBitwise(graph.setOutput(value, depth), BATCHES[i % BATCHES.length], inputs);
    }
  }

  @Test
  void kernelsAgreeOnConvolutionalNetworks() {
    for (int filters : new int[] {5, 16, 40, 64, 100}) {
      TestGraphBuilder graph = new TestGraphBuilder(3 * 14 * 14);
      String image =
          graph.addConvolution(random, graph.addReshape(X, 3, 14, 14), 3, filters, 3, 1, 1);
      image = graph.addConvolution(random, graph.addNode("Relu", image), filters, 24, 3, 2, 0);
      String flat = graph.addReshape(graph.addNode("Relu", image), 24 * 6 * 6);
      graph.setOutput(graph.addDenseLayer(random, flat, 24 * 6 * 6, 7), 7);
      assertKernelsAgreeBitwise(graph, 2, 3 * 14 * 14);
    }
  }

  @Test
  void kernelsAgreeOnALargeLayerAfterAConvolution() {
    TestGraphBuilder graph = new TestGraphBuilder(8 * 9 * 9);
    String image = graph.addConvolution(random, graph.addReshape(X, 8, 9, 9), 8, 64, 3, 1, 0);
    String flat = graph.addReshape(graph.addNode("Relu", image), 64 * 7 * 7);
    assertKernelsAgreeBitwise(
        graph.setOutput(graph.addDenseLayer(random, flat, 64 * 7 * 7, 90), 90), 2, 8 * 9 * 9);
  }

  private void assertKernelsAgreeBitwise(TestGraphBuilder graph, int rows, int width) {
    float[][] x = new float[rows][];
    Arrays.setAll(x, row -> TestGraphBuilder.randomNumbers(random, width, 1));
    float[][] warm = graph.runBatch(new VectorKernels(), x);
    assertArrayEquals(warm, graph.runBatch(new WarmUpKernels(), x));
    assertArrayEquals(graph.run(new VectorKernels(), x[0]), graph.run(new WarmUpKernels(), x[0]));
  }
}
