package org.sb2jvm.engine;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.sb2jvm.engine.TestGraphBuilder.X;

import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * Tests that caching the previous frame changes no result: whatever frames came before, a fresh
 * workspace gives the same outputs.
 */
class PreviousImageCacheTest {
  private static final int SIDE = 23;
  private static final int CHANNELS = 4;
  private static final int SIZE = SIDE * SIDE * CHANNELS;
  private static final int LAYER_DEPTH = 64 * 7 * 7;
  private static final int LAYER_WIDTH = 100;
  private static final float[] ODD = {Float.NaN, Float.POSITIVE_INFINITY, -0f, 0, Float.MIN_VALUE};

  /**
   * Returns a network of two convolutions with random windows, whose output is the second
   * convolution's whole result.
   */
  private static TestGraphBuilder randomTwoConvolutionNetwork(Random random) {
    TestGraphBuilder graph = new TestGraphBuilder(SIZE);
    String image = graph.addReshape(X, CHANNELS, SIDE, SIDE);
    if (random.nextBoolean()) {
      image = graph.addReshape(X, SIDE, SIDE, CHANNELS);
      image = graph.addNode("Transpose", Map.of("perm", List.of(0, 3, 1, 2)), image);
    }
    int side = SIDE;
    int channels = CHANNELS;
    for (int layer = 0; layer < 2; layer++) {
      int size = layer == 0 ? 5 + random.nextInt(3) : 3;
      int stride = 1 + random.nextInt(2);
      int pad = random.nextInt(2);
      int filters = new int[] {16, 20, 32}[random.nextInt(3)];
      image =
          graph.addNode(
              "Relu", graph.addConvolution(random, image, channels, filters, size, stride, pad));
      side = (side + 2 * pad - size) / stride + 1;
      channels = filters;
    }

    return graph.setOutput(image, side * side * channels);
  }

  private static float[] randomNextFrame(Random random, float[] last) {
    float[] frame = last.clone();
    switch (random.nextInt(8)) {
      case 0 -> frame = TestGraphBuilder.randomNumbers(random, SIZE, 1);
      case 1 -> Arrays.fill(frame, 0);
      case 2 -> frame[random.nextInt(SIZE)] = ODD[random.nextInt(ODD.length)];
      case 3 -> frame[random.nextBoolean() ? 0 : SIZE - 1] += 1;
      case 4 -> frame = last;
      default -> {
        for (int pixel = random.nextInt(5); pixel >= 0; pixel--) {
          frame[random.nextInt(SIZE)] = random.nextFloat();
        }
      }
    }
    return frame;
  }

  @ParameterizedTest
  @MethodSource("org.sb2jvm.engine.TestGraphBuilder#allKernelImplementations")
  void cachingChangesNoResultForAnyFramesOnAnyThread(Kernels kernels) {
    for (int seed = 0; seed < 6; seed++) {
      TestGraphBuilder graph = randomTwoConvolutionNetwork(new Random(seed));
      Program program = graph.planProgram(kernels);
      assertTrue(program.singleRowPlan.cachesPreviousImages());
      int first = 2 * seed;
      IntStream.of(first, first + 1)
          .parallel()
          .forEach(game -> assertCachedRunsMatchFreshRuns(graph, program, game));
    }
  }

  @ParameterizedTest
  @MethodSource("org.sb2jvm.engine.TestGraphBuilder#allKernelImplementations")
  void cachingChangesNoResultOfALargeDenseLayer(Kernels kernels) {
    TestGraphBuilder graph = networkWithLargeDenseLayer(new Random(0));
    Program program = graph.planProgram(kernels);
    IntStream.range(0, 4)
        .parallel()
        .forEach(game -> assertCachedRunsMatchFreshRuns(graph, program, game));
  }

  @Test
  void aLargeLayerReadsOnlyTheWeightsOfWhatChanged() {
    Random random = new Random(3);
    TestGraphBuilder graph = networkWithLargeDenseLayer(random);
    CountingKernels kernels = new CountingKernels();
    Workspace workspace = graph.planProgram(kernels).newWorkspace();
    float[] frame = TestGraphBuilder.randomNumbers(random, SIZE, 1);
    graph.run(workspace, frame);
    int afresh = kernels.layerInputs;
    frame[0] += 1;

    graph.run(workspace, frame);

    assertEquals(LAYER_DEPTH, afresh);
    assertEquals(64, kernels.layerInputs - afresh);
  }

  private static TestGraphBuilder networkWithLargeDenseLayer(Random random) {
    TestGraphBuilder graph = new TestGraphBuilder(SIZE);
    String image =
        graph.addConvolution(
            random, graph.addReshape(X, CHANNELS, SIDE, SIDE), CHANNELS, 64, 5, 3, 0);
    String flat = graph.addReshape(graph.addNode("Relu", image), LAYER_DEPTH);
    return graph.setOutput(
        graph.addDenseLayer(random, flat, LAYER_DEPTH, LAYER_WIDTH), LAYER_WIDTH);
  }

  private static void assertCachedRunsMatchFreshRuns(
      TestGraphBuilder graph, Program program, int seed) {
    Random random = new Random(seed);
    Workspace workspace = program.newWorkspace();
    float[] frame = TestGraphBuilder.randomNumbers(random, SIZE, 1);
    for (int step = 0; step < 25; step++) {
      frame = randomNextFrame(random, frame);
      assertArrayEquals(graph.run(program.newWorkspace(), frame), graph.run(workspace, frame));
    }
  }

  @Test
  void computesOnlyChangedPatchesAndPausesCachingOnNoise() {
    Random random = new Random(1);
    TestGraphBuilder graph = randomTwoConvolutionNetwork(random);
    CountingKernels kernels = new CountingKernels();
    Program program = graph.planProgram(kernels);
    Workspace workspace = program.newWorkspace();
    float[] frame = null;
    for (int step = 0; step < 50; step++) {
      frame = step < 6 ? TestGraphBuilder.randomNumbers(random, SIZE, 1) : frame.clone();
      frame[0] = step;
      kernels.rows = 0;
      float[] result = graph.run(workspace, frame);
      int reusing = kernels.rows;
      assertArrayEquals(graph.run(program.newWorkspace(), frame), result);
      int afresh = kernels.rows - reusing;
      if (step == 20) {
        assertEquals(afresh, reusing);
      } else if (step == 49) {
        assertTrue(reusing < afresh / 10, reusing + " of " + afresh);
      }
    }
  }

  @Test
  void anErrorInACallLeavesNoStaleCachedResult() {
    Random random = new Random(2);
    TestGraphBuilder graph = randomTwoConvolutionNetwork(random);
    CountingKernels kernels = new CountingKernels();
    Workspace workspace = graph.planProgram(kernels).newWorkspace();
    graph.run(workspace, TestGraphBuilder.randomNumbers(random, SIZE, 1));
    float[] frame = TestGraphBuilder.randomNumbers(random, SIZE, 1);

    kernels.failing = true;
    assertThrows(StackOverflowError.class, () -> graph.run(workspace, frame));
    kernels.failing = false;

    assertArrayEquals(graph.run(kernels, frame), graph.run(workspace, frame));
  }

  @Test
  void largeImagesAreNotCached() {
    TestGraphBuilder graph = new TestGraphBuilder(1100 * 1100);
    String image =
        graph.addConvolution(new Random(0), graph.addReshape(X, 1, 1100, 1100), 1, 4, 8, 8, 0);
    assertFalse(
        graph
            .setOutput(image, 4 * 137 * 137)
            .planProgram(new Kernels())
            .singleRowPlan
            .cachesPreviousImages());
  }

  private static final class CountingKernels extends FmaKernels {
    int rows;
    int layerInputs;
    boolean failing;

    @Override
    void multiplyChosenRows(
        MatrixProduct p, float[] x, int[] chosen, int count, float[] out, ScratchArrays scratch) {
      if (failing) {
        throw new StackOverflowError();
      }
      rows += count;
      super.multiplyChosenRows(p, x, chosen, count, out, scratch);
    }

    @Override
    void multiplyContiguousRow(MatrixProduct p, float[] x, float[] out, ScratchArrays scratch) {
      layerInputs += p.width == LAYER_WIDTH ? p.depth : 0;
      super.multiplyContiguousRow(p, x, out, scratch);
    }
  }
}
