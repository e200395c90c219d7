package org.sb2jvm.examples;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

class ScoreObservationsTest {
  @Test
  @Timeout(300)
  void executorProcessesGiveTheTrainersActions(@TempDir Path folder) throws Exception {
    Path fixture = Path.of(System.getProperty("fixtures"), "squashed");
    Path output = folder.resolve("actions");
    SparkConf settings =
        new SparkConf()
            .setAppName("test")
            .setMaster("local-cluster[2,1,512]")
            .set("spark.ui.enabled", "false")
            .set("spark.executor.memory", "512m")
            .set("spark.executor.extraClassPath", System.getProperty("java.class.path"));
    try (JavaSparkContext spark = new JavaSparkContext(settings)) {
      ScoreObservations.score(
          spark,
          fixture.resolve("plain.onnx"),
          fixture.resolve("obs.csv").toString(),
          output.toString());
      long executor = spark.parallelize(List.of(0)).map(i -> ProcessHandle.current().pid()).first();
      assertNotEquals(ProcessHandle.current().pid(), executor);
    }

    List<String> actual = new ArrayList<>(Files.readAllLines(output.resolve("part-00000")));
    actual.addAll(Files.readAllLines(output.resolve("part-00001")));
    List<String> expected = Files.readAllLines(fixture.resolve("action.csv"));
    assertEquals(expected.size(), actual.size());
    for (int row = 0; row < expected.size(); row++) {
      assertArrayEquals(
          ScoreObservations.parse(expected.get(row)),
          ScoreObservations.parse(actual.get(row)),
          1e-5);
    }
  }
}
