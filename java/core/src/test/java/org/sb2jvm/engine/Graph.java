package org.sb2jvm.engine;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.IntStream;

/** Builds a small ONNX model from the input {@code x} to the output {@code y}, and runs it. */
final class Graph {
  static final String X = "x";

  final Proto proto = new Proto();
  private int names;
  private int outputWidth;

  Graph(int inputWidth) {
    input(X, inputWidth);
  }

  static List<Kernels> kernelSets() {
    return List.of(new Kernels(), new FmaKernels(), new WarmUpKernels(), new VectorKernels());
  }

  String input(String name, int width) {
    proto.message(11, valueInfo(name, width));
    return name;
  }

  String floats(float[] values, int... shape) {
    ByteBuffer raw = ByteBuffer.allocate(4 * values.length).order(ByteOrder.LITTLE_ENDIAN);
    raw.asFloatBuffer().put(values);
    return initializer(1, raw.array(), shape);
  }

  String scalar(float value) {
    return floats(new float[] {value});
  }

  String ints(long... values) {
    ByteBuffer raw = ByteBuffer.allocate(8 * values.length).order(ByteOrder.LITTLE_ENDIAN);
    raw.asLongBuffer().put(values);
    return initializer(7, raw.array(), values.length);
  }

  String initializer(int type, byte[] raw, int... shape) {
    return initializer("c" + names++, type, raw, shape);
  }

  String initializer(String name, int type, byte[] raw, int... shape) {
    Proto tensor = new Proto().integer(2, type).text(8, name).data(9, raw);
    Arrays.stream(shape).forEach(dimension -> tensor.integer(1, dimension));
    proto.message(5, tensor);
    return name;
  }

  /** Adds a dense layer with random weights. */
  String dense(Random random, String x, int depth, int width) {
    String weights = floats(numbers(random, depth * width, depth), depth, width);
    return node("Gemm", x, weights, floats(numbers(random, width, depth), width));
  }

  /** Adds a convolution with random weights and a square window. */
  String conv(Random random, String x, int channels, int filters, int size, int stride, int pad) {
    int depth = channels * size * size;
    String weights = floats(numbers(random, depth * filters, depth), filters, channels, size, size);
    Map<String, Object> window =
        Map.of("strides", List.of(stride, stride), "pads", List.of(pad, pad, pad, pad));
    return node("Conv", window, x, weights, floats(numbers(random, filters, depth), filters));
  }

  /** Returns random numbers of which so many add up to about 1. */
  static float[] numbers(Random random, int count, int terms) {
    float[] values = new float[count];
    for (int i = 0; i < count; i++) {
      values[i] = (float) (random.nextGaussian() / Math.sqrt(terms));
    }
    return values;
  }

  /** Gives each row of a value this shape. */
  String shaped(String value, int... shape) {
    long[] batched =
        IntStream.concat(IntStream.of(-1), Arrays.stream(shape)).asLongStream().toArray();
    return node("Reshape", value, ints(batched));
  }

  String node(String operator, String... inputs) {
    return node(operator, Map.of(), inputs);
  }

  String node(String operator, Map<String, Object> attributes, String... inputs) {
    return named("t" + names++, operator, attributes, inputs);
  }

  private String named(
      String name, String operator, Map<String, Object> attributes, String... inputs) {
    Proto node = new Proto().text(2, name).text(4, operator);
    Arrays.stream(inputs).forEach(input -> node.text(1, input));
    attributes.forEach((key, value) -> node.message(5, attribute(key, value)));
    proto.message(1, node);
    return name;
  }

  /** Ends the graph with the value, flattened to rows of this width. */
  Graph output(String value, int width) {
    outputWidth = width;
    proto.message(12, valueInfo(named("y", "Identity", Map.of(), shaped(value, width)), width));
    return this;
  }

  Proto model() {
    return new Proto().message(7, proto).message(8, new Proto().integer(2, 16));
  }

  Program plan(Kernels kernels) {
    return new Program(OnnxFile.parse(model().toBytes()), kernels, List.of(X), List.of("y"));
  }

  float[] run(Kernels kernels, float... x) {
    return run(plan(kernels).newWorkspace(), x);
  }

  float[] run(Workspace workspace, float... x) {
    float[][] y = new float[1][outputWidth];
    workspace.run(new float[][] {x}, y);
    return y[0];
  }

  float[][] runBatch(Kernels kernels, float[][] rows) {
    float[][][] y = new float[1][rows.length][outputWidth];
    plan(kernels).newWorkspace().runBatch(new float[][][] {rows}, y, rows.length);
    return y[0];
  }

  private static Proto attribute(String name, Object value) {
    Proto attribute = new Proto().text(1, name);
    if (value instanceof Float) {
      return attribute.real(2, (Float) value).integer(20, 1);
    }
    if (value instanceof Integer) {
      return attribute.integer(3, (Integer) value).integer(20, 2);
    }
    if (value instanceof String) {
      return attribute.text(4, (String) value).integer(20, 3);
    }
    ((List<?>) value).forEach(each -> attribute.integer(8, (Integer) each));
    return attribute.integer(20, 7);
  }

  private static Proto valueInfo(String name, int width) {
    Proto batch = new Proto().text(2, "batch");
    Proto shape = new Proto().message(1, batch).message(1, new Proto().integer(1, width));
    Proto tensor = new Proto().integer(1, 1).message(2, shape);
    return new Proto().text(1, name).message(2, new Proto().message(1, tensor));
  }
}
