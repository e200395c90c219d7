package org.sb2jvm.engine;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.sb2jvm.engine.TestGraphBuilder.X;

import java.util.Arrays;
import java.util.DoubleSummaryStatistics;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.DoubleUnaryOperator;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.MethodSource;

/** Tests each implementation of the inner loops against textbook loops, at awkward sizes. */
@ParameterizedClass
@MethodSource("org.sb2jvm.engine.TestGraphBuilder#allKernelImplementations")
class KernelsTest {
  private static final int[] SIZES = {
    1, 2, 3, 4, 5, 7, 15, 16, 17, 31, 33, 47, 64, 65, 95, 97, 129, 300, 601
  };

  private final Random random = new Random(0);
  private final Kernels kernels;

  KernelsTest(Kernels kernels) {
    this.kernels = kernels;
  }

  @Test
  void multipliesOneRow() {
    for (int depth : new int[] {1, 2, 3, 7, 8, 9, 33, 64, 129}) {
      for (int width : SIZES) {
        checkDenseLayer(1, depth, width);
      }
    }
  }

  @Test
  void multipliesBatches() {
    for (int rows : new int[] {0, 2, 5, 17, 26, 41, 100, 129, 230}) {
      for (int i = 0; i < 4; i++) {
        checkDenseLayer(
            rows, SIZES[random.nextInt(SIZES.length)], SIZES[random.nextInt(SIZES.length)]);
      }
    }
    for (int width : SIZES) {
      checkDenseLayer(4, 65, width);
      checkDenseLayer(510, 97, width);
    }
  }

  private void checkDenseLayer(int rows, int depth, int width) {
    boolean relu = random.nextBoolean();
    float[] weights = randomNumbers(depth * width);
    float[] bias = randomNumbers(width);
    TestGraphBuilder graph = new TestGraphBuilder(depth);
    String input = relu ? graph.addNode("Relu", X) : X;
    graph.setOutput(
        graph.addNode(
            "Gemm",
            input,
            graph.addFloatConstant(weights, depth, width),
            graph.addFloatConstant(bias, width)),
        width);
    float[][] x = new float[rows][];
    Arrays.setAll(x, row -> randomNumbers(depth));

    float[][] y = rows == 1 ? new float[][] {graph.run(kernels, x[0])} : graph.runBatch(kernels, x);

    for (int row = 0; row < rows; row++) {
      float[] expected = new float[width];
      for (int column = 0; column < width; column++) {
        double sum = bias[column];
        for (int k = 0; k < depth; k++) {
          sum += (double) (relu ? Math.max(x[row][k], 0) : x[row][k]) * weights[k * width + column];
        }
        expected[column] = (float) sum;
      }
      assertArrayEquals(
          expected, y[row], toleranceForSumOf(depth), rows + "x" + depth + "x" + width);
    }
  }

  /** Tests an activation on a slice of a column-major batch, as an LSTM applies to its gates. */
  @Test
  void activatesSlicesOfALargeBatch() {
    int depth = 70;
    float[] weights = randomNumbers(depth * 128);
    TestGraphBuilder graph = new TestGraphBuilder(depth);
    String gates = graph.addNode("Gemm", X, graph.addFloatConstant(weights, depth, 128));
    String gate =
        graph.addNode(
            "Slice",
            gates,
            graph.addIntConstant(32),
            graph.addIntConstant(96),
            graph.addIntConstant(1));
    graph.setOutput(graph.addNode("Tanh", gate), 64);
    float[][] x = new float[kernels.preferredRowGroupSizes()[0]][];
    Arrays.setAll(x, row -> randomNumbers(depth));

    float[][] y = graph.runBatch(kernels, x);

    for (int row = 0; row < x.length; row++) {
      for (int column = 0; column < 64; column++) {
        double sum = 0;
        for (int k = 0; k < depth; k++) {
          sum += (double) x[row][k] * weights[k * 128 + 32 + column];
        }
        assertEquals(Math.tanh(sum), y[row][column], toleranceForSumOf(depth));
      }
    }
  }

  @Test
  void multipliesTheLayerAfterAConvolution() {
    int depth = 64 * 7 * 7;
    int width = 100;
    float[] weights = TestGraphBuilder.randomNumbers(random, depth * width, depth);
    float[] bias = randomNumbers(width);
    TestGraphBuilder graph = new TestGraphBuilder(8 * 9 * 9);
    String image = graph.addConvolution(random, graph.addReshape(X, 8, 9, 9), 8, 64, 3, 1, 0);
    String flat = graph.addReshape(graph.addNode("Relu", image), depth);
    String layer =
        graph.addNode(
            "Gemm",
            flat,
            graph.addFloatConstant(weights, depth, width),
            graph.addFloatConstant(bias, width));
    graph.setOutput(graph.addNode("Concat", Map.of("axis", 1), flat, layer), depth + width);

    float[] y = graph.run(kernels, randomNumbers(8 * 9 * 9));

    for (int column = 0; column < width; column++) {
      double sum = bias[column];
      for (int k = 0; k < depth; k++) {
        sum += (double) y[k] * weights[k * width + column];
      }
      assertEquals(sum, y[depth + column], toleranceForSumOf(16));
    }
  }

  @Test
  void fusedReluKeepsNanAndOtherReadersSeeTheRawProduct() {
    for (int width : SIZES) {
      float[] weights = randomNumbers(width);
      TestGraphBuilder graph = new TestGraphBuilder(1);
      String product = graph.addNode("Gemm", X, graph.addFloatConstant(weights, 1, width));
      graph.setOutput(graph.addNode("Add", graph.addNode("Relu", product), product), width);
      float[][] x = new float[kernels.preferredRowGroupSizes()[0]][];
      Arrays.setAll(x, row -> row == 3 ? new float[] {Float.NaN} : randomNumbers(1));

      float[][] y = graph.runBatch(kernels, x);

      for (int row = 0; row < x.length; row++) {
        for (int column = 0; column < width; column++) {
          float value = x[row][0] * weights[column];
          assertEquals(Math.max(value, 0) + value, y[row][column], toleranceForSumOf(1));
        }
      }
    }
  }

  @Test
  void matchesRandomConvolutions() {
    for (int i = 0; i < 80; i++) {
      new ConvolutionCase().assertMatchesReference();
    }
  }

  @Test
  void oneFilterServesConvolutionsWithDifferentStrides() {
    TestGraphBuilder graph = new TestGraphBuilder(4 * 4);
    String image = graph.addReshape(X, 1, 4, 4);
    String kernel = graph.addFloatConstant(new float[] {1, 10, 100, 1000}, 1, 1, 2, 2);
    String down = graph.addNode("Conv", Map.of("strides", List.of(2, 1)), image, kernel);
    String across = graph.addNode("Conv", Map.of("strides", List.of(1, 2)), image, kernel);
    String both =
        graph.addNode(
            "Concat", Map.of("axis", 1), graph.addReshape(down, 6), graph.addReshape(across, 6));
    float[] x = {1, 2, 3, 4, 5, 6, 7, 8, 0, 0, 0, 0, 0, 0, 0, 9};

    assertArrayEquals(
        new float[] {6521, 7632, 8743, 0, 0, 9000, 6521, 8743, 65, 87, 0, 9000},
        graph.setOutput(both, 12).run(kernels, x));
  }

  /** Tests one random convolution, on an image with its channels first or last. */
  private final class ConvolutionCase {
    private final int groups = random.nextInt(4) == 0 ? 2 : 1;
    private final int channels = randomIntBetween(1, 5);
    private final int filters = groups * SIZES[random.nextInt(10)];
    private final int[] size = {randomIntBetween(1, 4), randomIntBetween(1, 4)};
    private final int[] strides = {randomIntBetween(1, 3), randomIntBetween(1, 3)};
    private final int[] dilations = {randomIntBetween(1, 2), randomIntBetween(1, 2)};
    private final int[] pads = random.nextBoolean() ? new int[4] : random.ints(4, 0, 3).toArray();
    private final int height = randomIntBetween(7, 26);
    private final int width = randomIntBetween(7, 26);
    private final boolean channelsLast = random.nextBoolean();
    private final boolean relu = random.nextBoolean();
    private final int depth = channels * size[0] * size[1];
    private final float[] kernel = randomNumbers(filters * depth);
    private final float[] bias = randomNumbers(filters);
    private final float[] x = randomNumbers(groups * channels * height * width);

    void assertMatchesReference() {
      int down = outputLength(0, height);
      int across = outputLength(1, width);
      float[] expected = new float[filters * down * across];
      for (int i = 0; i < expected.length; i++) {
        expected[i] = referenceConvolution(i / (down * across), i / across % down, i % across);
      }
      TestGraphBuilder graph = new TestGraphBuilder(x.length);
      Map<String, Object> attributes =
          Map.of(
              "group",
              groups,
              "strides",
              toBoxedList(strides),
              "dilations",
              toBoxedList(dilations),
              "pads",
              toBoxedList(pads));
      String weights = graph.addFloatConstant(kernel, filters, channels, size[0], size[1]);
      String conv =
          graph.addNode(
              "Conv",
              attributes,
              addImageInput(graph),
              weights,
              graph.addFloatConstant(bias, filters));
      graph.setOutput(conv, expected.length);
      assertArrayEquals(expected, graph.run(kernels, x), toleranceForSumOf(depth));

      float[][] batch = new float[randomIntBetween(3, 32)][];
      Arrays.setAll(batch, row -> randomNumbers(x.length));
      int row = random.nextInt(batch.length);
      batch[row] = x;
      assertArrayEquals(expected, graph.runBatch(kernels, batch)[row], toleranceForSumOf(depth));
    }

    private String addImageInput(TestGraphBuilder graph) {
      String flat = relu ? graph.addNode("Relu", X) : X;
      if (!channelsLast) {
        return graph.addReshape(flat, groups * channels, height, width);
      }
      String image = graph.addReshape(flat, height, width, groups * channels);
      return graph.addNode("Transpose", Map.of("perm", List.of(0, 3, 1, 2)), image);
    }

    private int outputLength(int axis, int length) {
      int reach = (size[axis] - 1) * dilations[axis] + 1;
      return (length + pads[axis] + pads[axis + 2] - reach) / strides[axis] + 1;
    }

    private float referenceConvolution(int filter, int down, int across) {
      double sum = bias[filter];
      for (int k = 0; k < depth; k++) {
        int channel = filter / (filters / groups) * channels + k / (size[0] * size[1]);
        int row = down * strides[0] + k / size[1] % size[0] * dilations[0] - pads[0];
        int column = across * strides[1] + k % size[1] * dilations[1] - pads[1];
        if (row >= 0 && row < height && column >= 0 && column < width) {
          int pixel = row * width + column;
          float value =
              x[
                  channelsLast
                      ? pixel * groups * channels + channel
                      : channel * height * width + pixel];
          sum += (double) (relu ? Math.max(value, 0) : value) * kernel[filter * depth + k];
        }
      }
      return (float) sum;
    }
  }

  @Test
  void computesElementwiseFunctions() {
    for (int size : SIZES) {
      checkElementwiseFunction("Tanh", size, Math::tanh);
      checkElementwiseFunction("Sigmoid", size, x -> 1 / (1 + Math.exp(-x)));
      checkElementwiseFunction("Relu", size, x -> Math.max(x, 0));
      checkElementwiseFunction("Clip", size, x -> Math.max(-0.25, Math.min(0.5, x)), -0.25f, 0.5f);
      checkElementwiseFunction("Add", size, x -> x + 0.5, 0.5f);
      checkElementwiseFunction("Sub", size, x -> x - 0.5, 0.5f);
      checkElementwiseFunction("Mul", size, x -> x * 3, 3);
      checkElementwiseFunction("Div", size, x -> x / 3, 3);
    }
  }

  private void checkElementwiseFunction(
      String operator, int size, DoubleUnaryOperator function, float... operands) {
    TestGraphBuilder graph = new TestGraphBuilder(size);
    String[] inputs = new String[1 + operands.length];
    Arrays.setAll(inputs, i -> i == 0 ? X : graph.addScalar(operands[i - 1]));
    float[] x = randomNumbers(size);
    x[random.nextInt(size)] = Float.NaN;
    float[] y = graph.setOutput(graph.addNode(operator, inputs), size).run(kernels, x);
    for (int i = 0; i < size; i++) {
      assertEquals(function.applyAsDouble(x[i]), y[i], 4e-7, operator + " of " + x[i]);
    }
  }

  @Test
  void tanhIsAccurateAtEveryScale() {
    float[] x = new float[1 << 16];
    for (int i = 0; i < x.length; i++) {
      x[i] = (float) ((i % 2 == 0 ? 1 : -1) * Math.pow(10, -9 + 11.0 * i / x.length));
    }
    float[] y = new float[x.length];
    kernels.tanh(x, 1, 0, y, x.length);
    for (int i = 0; i < x.length; i++) {
      assertEquals(Math.tanh(x[i]), y[i], 4e-7 * Math.abs(y[i]));
    }
  }

  @Test
  void eluAndErfAreAccurateAtEveryScale() {
    float[] x = new float[4001];
    for (int i = 0; i < x.length; i++) {
      x[i] = (float) ((i % 2 == 0 ? 1 : -1) * Math.pow(10, -6 + 8.0 * i / x.length));
    }
    TestGraphBuilder elu = new TestGraphBuilder(x.length);
    TestGraphBuilder erf = new TestGraphBuilder(x.length);
    float[] elus = elu.setOutput(elu.addNode("Elu", X), x.length).run(kernels, x);
    float[] erfs = erf.setOutput(erf.addNode("Erf", X), x.length).run(kernels, x);
    for (int i = 0; i < x.length; i++) {
      assertEquals(x[i] > 0 ? x[i] : Math.expm1(x[i]), elus[i], 5e-7 * Math.abs(elus[i]));
      assertEquals(erf(x[i]), erfs[i], 5e-7);
    }
  }

  /** Computes a reference value of erf from a series of positive terms, which loses no digits. */
  private static double erf(double value) {
    double x = Math.max(-6, Math.min(6, value));
    double term = x;
    double sum = 0;
    for (int n = 1; n < 200; n++) {
      sum += term;
      term *= 2 * x * x / (2 * n + 1);
    }
    return 2 / Math.sqrt(Math.PI) * Math.exp(-x * x) * sum;
  }

  @Test
  void matchesRandomPoolings() {
    for (int i = 0; i < 40; i++) {
      new PoolingCase().assertMatchesReference();
    }
  }

  /** Tests one random pooling layer, on an image with its channels first or last. */
  private final class PoolingCase {
    private final int channels = randomIntBetween(1, 9);
    private final int[] side = {randomIntBetween(4, 12), randomIntBetween(4, 12)};
    private final int[] size = {randomIntBetween(1, 4), randomIntBetween(1, 4)};
    private final int[] strides = {randomIntBetween(1, 3), randomIntBetween(1, 3)};
    private final int[] pads = new int[4];
    private final boolean channelsLast = random.nextBoolean();
    private final boolean average = random.nextBoolean();
    private final float[] x = randomNumbers(channels * side[0] * side[1]);

    void assertMatchesReference() {
      Arrays.setAll(pads, i -> random.nextInt(size[i % 2]));
      int down = (side[0] + pads[0] + pads[2] - size[0]) / strides[0] + 1;
      int across = (side[1] + pads[1] + pads[3] - size[1]) / strides[1] + 1;
      float[] expected = new float[channels * down * across];
      for (int i = 0; i < expected.length; i++) {
        expected[i] = referencePooling(i / (down * across), i / across % down, i % across);
      }
      TestGraphBuilder graph = new TestGraphBuilder(x.length);
      String image = graph.addReshape(X, channels, side[0], side[1]);
      if (channelsLast) {
        image = graph.addReshape(X, side[0], side[1], channels);
        image = graph.addNode("Transpose", Map.of("perm", List.of(0, 3, 1, 2)), image);
      }
      Map<String, Object> window =
          Map.of(
              "kernel_shape",
              toBoxedList(size),
              "strides",
              toBoxedList(strides),
              "pads",
              toBoxedList(pads));
      graph.setOutput(
          graph.addNode(average ? "AveragePool" : "MaxPool", window, image), expected.length);
      assertArrayEquals(expected, graph.run(kernels, x), average ? 3e-7f : 0);
    }

    private float referencePooling(int channel, int down, int across) {
      DoubleSummaryStatistics covered = new DoubleSummaryStatistics();
      for (int k = 0; k < size[0] * size[1]; k++) {
        int row = down * strides[0] + k / size[1] - pads[0];
        int column = across * strides[1] + k % size[1] - pads[1];
        if (row >= 0 && row < side[0] && column >= 0 && column < side[1]) {
          int pixel = row * side[1] + column;
          covered.accept(
              x[channelsLast ? pixel * channels + channel : channel * side[0] * side[1] + pixel]);
        }
      }
      return (float) (average ? covered.getAverage() : covered.getMax());
    }
  }

  @Test
  void tanhNeverPassesOne() {
    int first = Float.floatToIntBits(7.5f);
    float[] x =
        new float
            [Kernels.paddedLength(
                Float.floatToIntBits(TanhApproximation.MAX_INPUT_MAGNITUDE) - first + 1)];
    for (int i = 0; i < x.length; i++) {
      x[i] = Float.intBitsToFloat(first + i);
    }
    float[] y = new float[x.length];
    kernels.tanh(x, 1, 0, y, x.length - Kernels.ARRAY_PADDING_FLOATS + 1);
    for (float value : y) {
      assertTrue(value <= 1);
    }
  }

  @Test
  void tanhAndSigmoidSaturateExactly() {
    float[] x =
        Arrays.copyOf(
            new float[] {Float.NEGATIVE_INFINITY, -20, 0, 20, 3e38f}, Kernels.ARRAY_PADDING_FLOATS);
    float[] y = new float[x.length];
    kernels.tanh(x, 1, 0, y, 5);
    assertArrayEquals(new float[] {-1, -1, 0, 1, 1}, Arrays.copyOf(y, 5));
    kernels.tanh(x, 0.5f, 0.5f, y, 5);
    assertArrayEquals(new float[] {0, 0, 0.5f, 1, 1}, Arrays.copyOf(y, 5));
  }

  @Test
  void skippingZerosHidesNoNaN() {
    float negativeNaN = Float.intBitsToFloat(0xffc00000);
    float[] weights = randomNumbers(2 * 40);
    assertTrue(Float.isNaN(firstOutputOfReluThenMatMul(weights, negativeNaN, 1)));
    weights[0] = Float.POSITIVE_INFINITY;
    assertTrue(Float.isNaN(firstOutputOfReluThenMatMul(weights, 0, 1)));
  }

  /** Tests infinities in products, on which the check for overflowing inputs relies. */
  @Test
  void infinitiesCountAsInIeee754() {
    float infinity = Float.POSITIVE_INFINITY;
    for (int width : new int[] {3, 40, 64, 100}) {
      float[] ones = new float[2 * width];
      Arrays.fill(ones, 1);
      Arrays.fill(ones, width, 2 * width, -1);
      TestGraphBuilder graph = new TestGraphBuilder(2);
      graph.setOutput(
          graph.addNode("Gemm", graph.addNode("Relu", X), graph.addFloatConstant(ones, 2, width)),
          width);
      float[][] cases = {{infinity, 1}, {0, infinity}, {infinity, infinity}, {-infinity, 2}};
      float[] expected = {infinity, -infinity, Float.NaN, -2};
      float[][] rows = new float[kernels.preferredRowGroupSizes()[0]][];
      Arrays.setAll(rows, row -> cases[row % cases.length]);
      float[][] batch = graph.runBatch(kernels, rows);
      for (int i = 0; i < cases.length; i++) {
        assertEquals(expected[i], graph.run(kernels, cases[i])[width - 1]);
        assertEquals(expected[i], batch[i][width - 1]);
      }
    }
  }

  private float firstOutputOfReluThenMatMul(float[] weights, float... x) {
    TestGraphBuilder graph = new TestGraphBuilder(2);
    String product =
        graph.addNode("MatMul", graph.addNode("Relu", X), graph.addFloatConstant(weights, 2, 40));
    return graph.setOutput(product, 40).run(kernels, x)[0];
  }

  /** Returns the rounding tolerance for a sum of {@code terms} numbers of at most 1. */
  private static float toleranceForSumOf(int terms) {
    return 1e-7f * (terms + 4);
  }

  private float[] randomNumbers(int count) {
    float[] values = new float[count];
    for (int i = 0; i < count; i++) {
      values[i] = 2 * random.nextFloat() - 1;
    }
    return values;
  }

  private int randomIntBetween(int least, int most) {
    return least + random.nextInt(most - least + 1);
  }

  private static List<Object> toBoxedList(int[] values) {
    return List.of(Arrays.stream(values).boxed().toArray());
  }
}
