package org.sb2jvm.benchmarks;

import java.io.IOException;
import java.nio.file.Path;
import java.util.concurrent.TimeUnit;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.BenchmarkMode;
import org.openjdk.jmh.annotations.Measurement;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.annotations.OutputTimeUnit;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.TearDown;
import org.openjdk.jmh.annotations.Warmup;
import org.openjdk.jmh.infra.BenchmarkParams;
import org.openjdk.jmh.infra.ThreadParams;

/** The time of one call and of one batch. The working folder holds the models' folders. */
@BenchmarkMode(Mode.AverageTime)
@OutputTimeUnit(TimeUnit.MICROSECONDS)
@Warmup(iterations = 4, time = 500, timeUnit = TimeUnit.MILLISECONDS)
@Measurement(iterations = 3, time = 400, timeUnit = TimeUnit.MILLISECONDS)
public class PolicyBenchmark {
  private static final int BATCH_ROWS = 256;
  private static final long CROWD_NANOS = 300_000_000;

  /** The loaded policy, which all threads share. */
  @State(Scope.Benchmark)
  public static class Loaded {
    @Param("small")
    public String model;

    @Param("JAVA")
    public String subject;

    /** Models, joined by plus signs, that run first, so that the JIT has been tuned to them. */
    @Param("")
    public String crowd;

    private Subject loaded;

    @Setup
    public void load(BenchmarkParams params) throws IOException {
      for (String other : crowd.isEmpty() ? new String[0] : crowd.split("\\+")) {
        try (Subject earlier = Subject.open(subject, Path.of(other), 1)) {
          Observations observations = new Observations(Path.of(other), earlier.observationSize());
          Stopwatch.fastest(CROWD_NANOS, () -> earlier.act(observations.next()));
        }
      }
      int rows = params.getBenchmark().endsWith("batch") ? BATCH_ROWS : 1;
      loaded = Subject.open(subject, Path.of(model), rows);
    }

    @TearDown
    public void close() {
      loaded.close();
    }
  }

  /** One thread's runner and observations. */
  @State(Scope.Thread)
  public static class Agent {
    private Subject subject;
    private Observations observations;
    private float[][] batch;

    @Setup
    public void start(Loaded shared, ThreadParams thread) throws IOException {
      boolean first = thread.getThreadIndex() == 0;
      subject = first ? shared.loaded : new Library(((Library) shared.loaded).policy);
      observations = new Observations(Path.of(shared.model), subject.observationSize());
      batch = observations.next(BATCH_ROWS);
    }
  }

  @Benchmark
  public float[] call(Agent agent) {
    return agent.subject.act(agent.observations.next());
  }

  @Benchmark
  public float[][] batch(Agent agent) {
    return agent.subject.act(agent.batch);
  }
}
