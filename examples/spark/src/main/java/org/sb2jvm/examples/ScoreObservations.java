package org.sb2jvm.examples;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import java.util.StringJoiner;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.broadcast.Broadcast;
import org.sb2jvm.Policy;

/**
 * Scores logged observations with a stateless policy. Each input line is one observation, with
 * commas between its numbers, and each output line is its action.
 *
 * <pre>
 * spark-submit --jars sb2jvm-core-0.3.0.jar --class org.sb2jvm.examples.ScoreObservations \
 *     sb2jvm-spark-0.3.0.jar model.onnx observations.csv actions
 * </pre>
 */
public final class ScoreObservations {
  private static final int BATCH_SIZE = 1024;

  private ScoreObservations() {}

  /**
   * Runs the Spark job. The arguments are the export's path on the driver, the input file, and the
   * output folder.
   */
  public static void main(String[] arguments) {
    try (JavaSparkContext spark = new JavaSparkContext(new SparkConf().setAppName("sb2jvm"))) {
      score(spark, Path.of(arguments[0]), arguments[1], arguments[2]);
    }
  }

  static void score(JavaSparkContext spark, Path export, String input, String output) {
    try (Policy policy = Policy.load(export)) {
      // Each executor loads the policy once, and its tasks share it.
      Broadcast<Policy> shared = spark.broadcast(policy);
      spark
          .textFile(input)
          .mapPartitions(lines -> scorePartition(shared.value(), lines))
          .saveAsTextFile(output);
    }
  }

  /** Scores one batch at a time, so that a partition of any size fits in memory. */
  private static Iterator<String> scorePartition(Policy policy, Iterator<String> lines) {
    return new Iterator<>() {
      private Iterator<float[]> actions = Collections.emptyIterator();

      @Override
      public boolean hasNext() {
        return actions.hasNext() || lines.hasNext();
      }

      @Override
      public String next() {
        if (!actions.hasNext()) {
          actions = Arrays.asList(policy.getActions(nextBatch(lines))).iterator();
        }
        return format(actions.next());
      }
    };
  }

  private static double[][] nextBatch(Iterator<String> lines) {
    List<double[]> batch = new ArrayList<>();
    while (batch.size() < BATCH_SIZE && lines.hasNext()) {
      batch.add(parse(lines.next()));
    }
    return batch.toArray(new double[0][]);
  }

  static double[] parse(String line) {
    return Arrays.stream(line.split(",")).mapToDouble(Double::parseDouble).toArray();
  }

  private static String format(float[] action) {
    StringJoiner line = new StringJoiner(",");
    for (float value : action) {
      line.add(Float.toString(value));
    }
    return line.toString();
  }
}
