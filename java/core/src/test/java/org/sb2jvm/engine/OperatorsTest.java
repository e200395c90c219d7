package org.sb2jvm.engine;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.sb2jvm.engine.TestGraphBuilder.X;

import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Tests each operator against values that follow from the ONNX specification, for a single row and
 * in a batch.
 */
class OperatorsTest {
  private static final float NAN = Float.NaN;
  private static final float[] SIX = {1, 2, 3, 4, 5, 6};

  private static void assertGraphOutput(
      float[] x, Function<TestGraphBuilder, String> build, float... expected) {
    TestGraphBuilder graph = new TestGraphBuilder(x.length);
    graph.setOutput(build.apply(graph), expected.length);
    for (Kernels kernels : TestGraphBuilder.allKernelImplementations()) {
      assertArrayEquals(expected, graph.run(kernels, x), 1e-6f);
      // The batch's other rows are all NaN, which would show in the tested row if rows leaked into
      // each other.
      float[][] rows = new float[kernels.preferredRowGroupSizes()[0]][x.length];
      Arrays.stream(rows).forEach(row -> Arrays.fill(row, NAN));
      rows[7] = x;
      assertArrayEquals(expected, graph.runBatch(kernels, rows)[7], 1e-6f);
    }
  }

  private static float[] floatArray(float... values) {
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
  void computesUnaryFunctions(String operator, float ofNegative, float ofZero, float ofTwo) {
    assertGraphOutput(
        floatArray(-1.5f, 0, 2, NAN), g -> g.addNode(operator, X), ofNegative, ofZero, ofTwo, NAN);
  }

  @Test
  void floorsWholeNumbersAndFractions() {
    assertGraphOutput(
        floatArray(0, 255, 8388609, 3e38f), g -> g.addNode("Floor", X), 0, 255, 8388609, 3e38f);
    assertGraphOutput(
        floatArray(7, 254.9f, -3, -4194304.5f), g -> g.addNode("Floor", X), 7, 254, -3, -4194305);
  }

  @Test
  void activationsReadTheirAttributes() {
    assertGraphOutput(
        floatArray(-2, 2), g -> g.addNode("LeakyRelu", Map.of("alpha", 0.25f), X), -0.5f, 2);
    assertGraphOutput(floatArray(-99, 2), g -> g.addNode("Elu", Map.of("alpha", 3f), X), -3, 2);
    assertGraphOutput(
        floatArray(-99, 2), g -> g.addNode("Selu", Map.of("alpha", 3f, "gamma", 2f), X), -6, 4);
    assertGraphOutput(floatArray(-99, 2), g -> g.addNode("Clip", X, "", g.addScalar(1)), -99, 1);
    assertGraphOutput(floatArray(-1000, 1000), g -> g.addNode("Softplus", X), 0, 1000);
  }

  @ParameterizedTest
  @CsvSource({"Min, 1, 2, 2", "Max, 2, 2, 3", "Pow, 1, 4, 9", "Greater, 0, 0, 1", "Equal, 0, 1, 0"})
  void computesBinaryOperators(String operator, float ofOne, float ofTwo, float ofThree) {
    assertGraphOutput(
        floatArray(1, 2, 3, NAN),
        g -> addCastToFloat(g, g.addNode(operator, X, g.addScalar(2))),
        ofOne,
        ofTwo,
        ofThree,
        NAN);
  }

  @Test
  void equalToItselfFindsNaN() {
    assertGraphOutput(
        floatArray(2, NAN),
        g -> g.addNode("Where", g.addNode("Equal", X, X), X, g.addScalar(9)),
        2,
        9);
  }

  @Test
  void operandsBroadcast() {
    assertGraphOutput(
        floatArray(1, 2),
        g -> g.addNode("Sub", g.addReshape(X, 2, 1), g.addFloatConstant(floatArray(1, 2, 3), 3)),
        0,
        -1,
        -2,
        1,
        0,
        -1);
    assertGraphOutput(floatArray(1, 2), g -> g.addNode("Div", g.addScalar(1), X), 1, 0.5f);
    assertGraphOutput(
        floatArray(1, 2),
        g -> g.addNode("Mul", g.addReshape(X, 2, 1), g.addReshape(X, 1, 2)),
        1,
        2,
        2,
        4);
  }

  @Test
  void elementwiseStepsKeepATransposedOrder() {
    assertGraphOutput(SIX, g -> g.addNode("Neg", addTransposedInput(g)), -1, -4, -2, -5, -3, -6);
    assertGraphOutput(
        SIX,
        g -> g.addNode("Add", addTransposedInput(g), addTransposedInput(g)),
        2,
        8,
        4,
        10,
        6,
        12);
    assertGraphOutput(
        SIX, g -> g.addNode("Add", addTransposedInput(g), g.addScalar(1)), 2, 5, 3, 6, 4, 7);
    assertGraphOutput(
        SIX,
        g -> g.addNode("Sub", addTransposedInput(g), g.addReshape(X, 3, 2)),
        0,
        2,
        -1,
        1,
        -2,
        0);
    assertGraphOutput(
        SIX,
        g -> g.addNode("Sub", g.addReshape(X, 3, 2), addTransposedInput(g)),
        0,
        -2,
        1,
        -1,
        2,
        0);
  }

  @Test
  void whereChoosesAndKeepsANaNCondition() {
    assertGraphOutput(
        floatArray(-1, 2, NAN),
        g -> g.addNode("Where", g.addNode("Greater", X, g.addScalar(0)), X, g.addScalar(9)),
        9,
        2,
        NAN);
    assertGraphOutput(
        floatArray(1, NAN),
        g -> g.addNode("Where", g.addInitializer(9, new byte[] {1, 0}, 2), X, g.addScalar(9)),
        1,
        9);
  }

  @Test
  void argMaxTakesTheFirstOfATieAndKeepsANaN() {
    assertGraphOutput(
        floatArray(1, 3, 3, 5, NAN, 1),
        g -> addCastToFloat(g, g.addNode("ArgMax", Map.of("axis", -1), g.addReshape(X, 2, 3))),
        1,
        NAN);
    assertGraphOutput(
        floatArray(1, 9, 3, 4, 5, 6),
        g -> addCastToFloat(g, g.addNode("ArgMax", Map.of("axis", 1), g.addReshape(X, 2, 3))),
        1,
        0,
        1);
  }

  @Test
  void computesReductions() {
    assertGraphOutput(
        SIX, g -> g.addNode("ReduceSum", g.addReshape(X, 2, 3), g.addIntConstant(1)), 5, 7, 9);
    assertGraphOutput(
        SIX,
        g -> g.addNode("ReduceMean", Map.of("axes", List.of(-1)), g.addReshape(X, 2, 3)),
        2,
        5);
    assertGraphOutput(
        SIX,
        g -> g.addNode("ReduceMax", Map.of("axes", List.of(3, 1)), g.addReshape(X, 2, 3, 1)),
        4,
        5,
        6);
    assertGraphOutput(
        floatArray(NAN, 1), g -> g.addNode("ReduceMax", Map.of("axes", List.of(1)), X), NAN);
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1})
  void reductionsKeepOrDropTheirAxes(int keep) {
    assertGraphOutput(
        SIX,
        g -> {
          String sums =
              g.addNode(
                  "ReduceSum",
                  Map.of("keepdims", keep),
                  g.addReshape(X, 2, 3),
                  g.addIntConstant(2));
          return g.addNode("Add", sums, g.addFloatConstant(floatArray(10, 20), 2));
        },
        keep == 0 ? floatArray(16, 35) : floatArray(16, 26, 25, 35));
  }

  @Test
  void softmaxWorksAlongOneAxis() {
    float[] x = {1000, 1000, 1000, 1000 - 1e30f};
    assertGraphOutput(x, g -> g.addNode("Softmax", g.addReshape(X, 2, 2)), 0.5f, 0.5f, 1, 0);
    assertGraphOutput(
        x, g -> g.addNode("Softmax", Map.of("axis", 1), g.addReshape(X, 2, 2)), 0.5f, 1, 0.5f, 0);
  }

  @Test
  void slicesAndGathers() {
    assertGraphOutput(
        SIX,
        g ->
            g.addNode(
                "Slice",
                X,
                g.addIntConstant(-2),
                g.addIntConstant(Long.MAX_VALUE),
                g.addIntConstant(1),
                g.addIntConstant(1)),
        5,
        6);
    assertGraphOutput(
        SIX,
        g ->
            g.addNode(
                "Slice",
                g.addReshape(X, 2, 3),
                g.addIntConstant(1, 0),
                g.addIntConstant(3, 1),
                g.addIntConstant(2, 1)),
        2,
        3);
    assertGraphOutput(
        SIX,
        g ->
            g.addNode(
                "Gather", Map.of("axis", 2), g.addReshape(X, 2, 3), g.addIntConstant(-1, 0, 0)),
        3,
        1,
        1,
        6,
        4,
        4);
    assertGraphOutput(
        SIX,
        g ->
            g.addNode(
                "Gather",
                Map.of("axis", 1),
                addTransposedInput(g),
                g.addInitializer(6, new byte[] {2, 0, 0, 0})),
        3,
        6);
  }

  @Test
  void concatenates() {
    assertGraphOutput(
        SIX,
        g -> g.addNode("Concat", Map.of("axis", -1), addTransposedInput(g), g.addReshape(X, 3, 2)),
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
  void theBatchNeedNotBeTheFirstAxis() {
    assertGraphOutput(
        floatArray(1, 2),
        g ->
            g.addNode(
                "Transpose",
                g.addNode("MatMul", g.addFloatConstant(SIX, 3, 2), g.addNode("Transpose", X))),
        5,
        11,
        17);
  }

  @Test
  void multipliesMatrices() {
    assertGraphOutput(
        SIX,
        g -> g.addNode("MatMul", g.addReshape(X, 2, 3), addTransposedInput(g)),
        14,
        32,
        32,
        77);
    assertGraphOutput(
        SIX,
        g ->
            g.addNode(
                "MatMul", g.addReshape(X, 3, 2), g.addFloatConstant(floatArray(1, 0, 1, 1), 2, 2)),
        3,
        2,
        7,
        4,
        11,
        6);
    assertGraphOutput(
        SIX,
        g -> g.addNode("MatMul", g.addReshape(X, 3, 2), g.addFloatConstant(floatArray(1, -1), 2)),
        -1,
        -1,
        -1);
    assertGraphOutput(
        SIX,
        g -> g.addNode("MatMul", g.addFloatConstant(floatArray(1, -1), 2), g.addReshape(X, 2, 3)),
        -3,
        -3,
        -3);
    assertGraphOutput(
        SIX, g -> g.addNode("MatMul", g.addReshape(X, 2, 1, 3), g.addReshape(X, 2, 3, 1)), 14, 77);
  }

  @Test
  void computesPooling() {
    List<Integer> size = List.of(2, 2);
    List<Integer> pads = List.of(0, 1, 0, 0);
    assertGraphOutput(SIX, g -> addPooling(g, "MaxPool", Map.of("kernel_shape", size)), 5, 6);
    assertGraphOutput(
        SIX,
        g -> addPooling(g, "MaxPool", Map.of("kernel_shape", size, "pads", pads, "strides", size)),
        4,
        6);
    assertGraphOutput(
        floatArray(NAN, 2, 3, 4, 5, 6),
        g -> addPooling(g, "MaxPool", Map.of("kernel_shape", size)),
        NAN,
        6);
    assertGraphOutput(
        SIX,
        g -> addPooling(g, "AveragePool", Map.of("kernel_shape", size, "pads", pads)),
        2.5f,
        3,
        4);
    assertGraphOutput(
        SIX,
        g ->
            addPooling(
                g,
                "AveragePool",
                Map.of("kernel_shape", size, "pads", pads, "count_include_pad", 1)),
        1.25f,
        3,
        4);
    assertGraphOutput(
        SIX,
        g -> g.addNode("MaxPool", Map.of("kernel_shape", List.of(1, 2)), g.addReshape(X, 2, 1, 3)),
        2,
        3,
        5,
        6);
  }

  @Test
  void convolvesEachImageOfABatch() {
    assertGraphOutput(
        SIX,
        g ->
            g.addNode(
                "Conv",
                g.addReshape(X, 1, 2, 3),
                g.addFloatConstant(floatArray(1, 0, 0, 2), 1, 1, 2, 2)),
        11,
        14);
  }

  @Test
  void anInputThatIsNotPlannedIsZero() {
    assertGraphOutput(
        floatArray(1, 2),
        g -> g.addNode("Sub", g.addNode("Exp", g.addInput("noise", 2)), X),
        0,
        -1);
    // A standard deviation that overflows must not reach a deterministic action, for which the
    // noise input is left out.
    assertGraphOutput(
        floatArray(1, 999),
        g -> g.addNode("Add", X, g.addNode("Mul", g.addNode("Exp", X), g.addInput("noise", 2))),
        1,
        999);
  }

  private static String addPooling(
      TestGraphBuilder g, String operator, Map<String, Object> attributes) {
    return g.addNode(operator, attributes, g.addReshape(X, 1, 2, 3));
  }

  private static String addTransposedInput(TestGraphBuilder g) {
    return g.addNode("Transpose", Map.of("perm", List.of(0, 2, 1)), g.addReshape(X, 2, 3));
  }

  private static String addCastToFloat(TestGraphBuilder g, String value) {
    return g.addNode("Cast", Map.of("to", 1), value);
  }
}
