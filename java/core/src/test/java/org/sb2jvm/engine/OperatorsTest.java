package org.sb2jvm.engine;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.sb2jvm.engine.Graph.X;

import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Each operator against values that follow from the ONNX specification, alone and in a batch. */
class OperatorsTest {
  private static final float NAN = Float.NaN;
  private static final float[] SIX = {1, 2, 3, 4, 5, 6};

  private static void check(float[] x, Function<Graph, String> build, float... expected) {
    Graph graph = new Graph(x.length);
    graph.output(build.apply(graph), expected.length);
    for (Kernels kernels : Graph.kernelSets()) {
      assertArrayEquals(expected, graph.run(kernels, x), 1e-6f);
      // Rows of NaN would show in the middle row if they leaked.
      float[][] rows = new float[kernels.groupSizes()[0]][x.length];
      Arrays.stream(rows).forEach(row -> Arrays.fill(row, NAN));
      rows[7] = x;
      assertArrayEquals(expected, graph.runBatch(kernels, rows)[7], 1e-6f);
    }
  }

  private static float[] of(float... values) {
    return values;
  }

  @ParameterizedTest
  @CsvSource({
    "Identity, -1.5, 0, 2",
    "Neg, 1.5, 0, -2",
    "Abs, 1.5, 0, 2",
    "Sign, -1, 0, 1",
    "Floor, -2, 0, 2",
    "Exp, 0.22313016, 1, 7.389056",
    "Log, NaN, -Infinity, 0.6931472",
    "Sqrt, NaN, 0, 1.4142135",
    "Erf, -0.96610515, 0, 0.99532227",
    "Sin, -0.997495, 0, 0.9092974",
    "Cos, 0.0707372, 1, -0.41614684",
    "LeakyRelu, -0.015, 0, 2",
    "Elu, -0.77686984, 0, 2",
    "Selu, -1.3658143, 0, 2.101402",
    "Softplus, 0.20141328, 0.6931472, 2.126928",
    "Softsign, -0.6, 0, 0.6666667"
  })
  void functions(String operator, float ofNegative, float ofZero, float ofTwo) {
    check(of(-1.5f, 0, 2, NAN), g -> g.node(operator, X), ofNegative, ofZero, ofTwo, NAN);
  }

  @Test
  void floorsWholeNumbersAndFractions() {
    check(of(0, 255, 8388609, 3e38f), g -> g.node("Floor", X), 0, 255, 8388609, 3e38f);
    check(of(7, 254.9f, -3, -4194304.5f), g -> g.node("Floor", X), 7, 254, -3, -4194305);
  }

  @Test
  void functionsTakeTheirParameters() {
    check(of(-2, 2), g -> g.node("LeakyRelu", Map.of("alpha", 0.25f), X), -0.5f, 2);
    check(of(-99, 2), g -> g.node("Elu", Map.of("alpha", 3f), X), -3, 2);
    check(of(-99, 2), g -> g.node("Selu", Map.of("alpha", 3f, "gamma", 2f), X), -6, 4);
    check(of(-99, 2), g -> g.node("Clip", X, "", g.scalar(1)), -99, 1);
    check(of(-1000, 1000), g -> g.node("Softplus", X), 0, 1000);
  }

  @ParameterizedTest
  @CsvSource({"Min, 1, 2, 2", "Max, 2, 2, 3", "Pow, 1, 4, 9", "Greater, 0, 0, 1", "Equal, 0, 1, 0"})
  void pairs(String operator, float ofOne, float ofTwo, float ofThree) {
    check(
        of(1, 2, 3, NAN),
        g -> toFloat(g, g.node(operator, X, g.scalar(2))),
        ofOne,
        ofTwo,
        ofThree,
        NAN);
  }

  @Test
  void equalToItselfFindsNaN() {
    check(of(2, NAN), g -> g.node("Where", g.node("Equal", X, X), X, g.scalar(9)), 2, 9);
  }

  @Test
  void operandsBroadcast() {
    check(
        of(1, 2),
        g -> g.node("Sub", g.shaped(X, 2, 1), g.floats(of(1, 2, 3), 3)),
        0,
        -1,
        -2,
        1,
        0,
        -1);
    check(of(1, 2), g -> g.node("Div", g.scalar(1), X), 1, 0.5f);
    check(of(1, 2), g -> g.node("Mul", g.shaped(X, 2, 1), g.shaped(X, 1, 2)), 1, 2, 2, 4);
  }

  @Test
  void elementwiseStepsKeepATransposedOrder() {
    check(SIX, g -> g.node("Neg", transposed(g)), -1, -4, -2, -5, -3, -6);
    check(SIX, g -> g.node("Add", transposed(g), transposed(g)), 2, 8, 4, 10, 6, 12);
    check(SIX, g -> g.node("Add", transposed(g), g.scalar(1)), 2, 5, 3, 6, 4, 7);
    check(SIX, g -> g.node("Sub", transposed(g), g.shaped(X, 3, 2)), 0, 2, -1, 1, -2, 0);
    check(SIX, g -> g.node("Sub", g.shaped(X, 3, 2), transposed(g)), 0, -2, 1, -1, 2, 0);
  }

  @Test
  void whereChoosesAndKeepsANaNCondition() {
    check(
        of(-1, 2, NAN),
        g -> g.node("Where", g.node("Greater", X, g.scalar(0)), X, g.scalar(9)),
        9,
        2,
        NAN);
    check(
        of(1, NAN),
        g -> g.node("Where", g.initializer(9, new byte[] {1, 0}, 2), X, g.scalar(9)),
        1,
        9);
  }

  @Test
  void argMaxTakesTheFirstOfATieAndKeepsANaN() {
    check(
        of(1, 3, 3, 5, NAN, 1),
        g -> toFloat(g, g.node("ArgMax", Map.of("axis", -1), g.shaped(X, 2, 3))),
        1,
        NAN);
    check(
        of(1, 9, 3, 4, 5, 6),
        g -> toFloat(g, g.node("ArgMax", Map.of("axis", 1), g.shaped(X, 2, 3))),
        1,
        0,
        1);
  }

  @Test
  void reductions() {
    check(SIX, g -> g.node("ReduceSum", g.shaped(X, 2, 3), g.ints(1)), 5, 7, 9);
    check(SIX, g -> g.node("ReduceMean", Map.of("axes", List.of(-1)), g.shaped(X, 2, 3)), 2, 5);
    check(
        SIX,
        g -> g.node("ReduceMax", Map.of("axes", List.of(3, 1)), g.shaped(X, 2, 3, 1)),
        4,
        5,
        6);
    check(of(NAN, 1), g -> g.node("ReduceMax", Map.of("axes", List.of(1)), X), NAN);
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1})
  void reductionsKeepOrDropTheirAxes(int keep) {
    check(
        SIX,
        g -> {
          String sums = g.node("ReduceSum", Map.of("keepdims", keep), g.shaped(X, 2, 3), g.ints(2));
          return g.node("Add", sums, g.floats(of(10, 20), 2));
        },
        keep == 0 ? of(16, 35) : of(16, 26, 25, 35));
  }

  @Test
  void softmaxWorksAlongOneAxis() {
    float[] x = {1000, 1000, 1000, 1000 - 1e30f};
    check(x, g -> g.node("Softmax", g.shaped(X, 2, 2)), 0.5f, 0.5f, 1, 0);
    check(x, g -> g.node("Softmax", Map.of("axis", 1), g.shaped(X, 2, 2)), 0.5f, 1, 0.5f, 0);
  }

  @Test
  void slicesAndGathers() {
    check(
        SIX,
        g -> g.node("Slice", X, g.ints(-2), g.ints(Long.MAX_VALUE), g.ints(1), g.ints(1)),
        5,
        6);
    check(
        SIX,
        g -> g.node("Slice", g.shaped(X, 2, 3), g.ints(1, 0), g.ints(3, 1), g.ints(2, 1)),
        2,
        3);
    check(
        SIX,
        g -> g.node("Gather", Map.of("axis", 2), g.shaped(X, 2, 3), g.ints(-1, 0, 0)),
        3,
        1,
        1,
        6,
        4,
        4);
    check(
        SIX,
        g ->
            g.node(
                "Gather",
                Map.of("axis", 1),
                transposed(g),
                g.initializer(6, new byte[] {2, 0, 0, 0})),
        3,
        6);
  }

  @Test
  void concatenates() {
    check(
        SIX,
        g -> g.node("Concat", Map.of("axis", -1), transposed(g), g.shaped(X, 3, 2)),
        1,
        4,
        1,
        2,
        2,
        5,
        3,
        4,
        3,
        6,
        5,
        6);
  }

  @Test
  void theBatchNeedNotLead() {
    check(
        of(1, 2),
        g -> g.node("Transpose", g.node("MatMul", g.floats(SIX, 3, 2), g.node("Transpose", X))),
        5,
        11,
        17);
  }

  @Test
  void multipliesMatrices() {
    check(SIX, g -> g.node("MatMul", g.shaped(X, 2, 3), transposed(g)), 14, 32, 32, 77);
    check(
        SIX,
        g -> g.node("MatMul", g.shaped(X, 3, 2), g.floats(of(1, 0, 1, 1), 2, 2)),
        3,
        2,
        7,
        4,
        11,
        6);
    check(SIX, g -> g.node("MatMul", g.shaped(X, 3, 2), g.floats(of(1, -1), 2)), -1, -1, -1);
    check(SIX, g -> g.node("MatMul", g.floats(of(1, -1), 2), g.shaped(X, 2, 3)), -3, -3, -3);
    check(SIX, g -> g.node("MatMul", g.shaped(X, 2, 1, 3), g.shaped(X, 2, 3, 1)), 14, 77);
  }

  @Test
  void pools() {
    List<Integer> size = List.of(2, 2);
    List<Integer> pads = List.of(0, 1, 0, 0);
    check(SIX, g -> pool(g, "MaxPool", Map.of("kernel_shape", size)), 5, 6);
    check(
        SIX,
        g -> pool(g, "MaxPool", Map.of("kernel_shape", size, "pads", pads, "strides", size)),
        4,
        6);
    check(of(NAN, 2, 3, 4, 5, 6), g -> pool(g, "MaxPool", Map.of("kernel_shape", size)), NAN, 6);
    check(SIX, g -> pool(g, "AveragePool", Map.of("kernel_shape", size, "pads", pads)), 2.5f, 3, 4);
    check(
        SIX,
        g ->
            pool(
                g,
                "AveragePool",
                Map.of("kernel_shape", size, "pads", pads, "count_include_pad", 1)),
        1.25f,
        3,
        4);
    check(
        SIX,
        g -> g.node("MaxPool", Map.of("kernel_shape", List.of(1, 2)), g.shaped(X, 2, 1, 3)),
        2,
        3,
        5,
        6);
  }

  @Test
  void convolvesEachImageOfABatch() {
    check(
        SIX,
        g -> g.node("Conv", g.shaped(X, 1, 2, 3), g.floats(of(1, 0, 0, 2), 1, 1, 2, 2)),
        11,
        14);
  }

  @Test
  void anInputThatIsNotPlannedIsZero() {
    check(of(1, 2), g -> g.node("Sub", g.node("Exp", g.input("noise", 2)), X), 0, -1);
    // The deviation does not reach a deterministic action, even where it overflows.
    check(
        of(1, 999),
        g -> g.node("Add", X, g.node("Mul", g.node("Exp", X), g.input("noise", 2))),
        1,
        999);
  }

  private static String pool(Graph g, String operator, Map<String, Object> attributes) {
    return g.node(operator, attributes, g.shaped(X, 1, 2, 3));
  }

  private static String transposed(Graph g) {
    return g.node("Transpose", Map.of("perm", List.of(0, 2, 1)), g.shaped(X, 2, 3));
  }

  private static String toFloat(Graph g, String value) {
    return g.node("Cast", Map.of("to", 1), value);
  }
}
