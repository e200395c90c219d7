package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;

import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicInteger;
import org.sb2jvm.spi.Backend;
import org.sb2jvm.spi.Evaluator;

/** Wraps a real backend, and makes its single-row calls wait until the test releases them. */
final class PausingBackend implements Backend {
  final Semaphore entered = new Semaphore(0);
  final CountDownLatch resume = new CountDownLatch(1);
  final AtomicInteger closes = new AtomicInteger();
  final AtomicInteger evaluatorCloses = new AtomicInteger();

  private final Engine engine;
  private final ExportContents export;
  private final Backend real;

  PausingBackend(Fixture fixture, Engine engine) throws IOException {
    this.engine = engine;
    export = ExportFiles.read(fixture.exportPath(engine));
    real =
        engine == Engine.JAVA
            ? new JavaBackend(export.onnx)
            : NativeEngines.open(engine, export.model);
  }

  Policy newPolicy() {
    return new Policy(export, engine, engine, this);
  }

  @Override
  public Map<String, Integer> inputs() {
    return real.inputs();
  }

  @Override
  public Map<String, Integer> outputs() {
    return real.outputs();
  }

  @Override
  public Evaluator newEvaluator(List<String> inputs, List<String> outputs) {
    Evaluator evaluator = real.newEvaluator(inputs, outputs);
    return new Evaluator() {
      @Override
      public void run(float[][] given, float[][] results) {
        entered.release();
        assertDoesNotThrow(() -> resume.await());
        evaluator.run(given, results);
      }

      @Override
      public void runBatch(float[][][] given, float[][][] results, int rows) {
        evaluator.runBatch(given, results, rows);
      }

      @Override
      public void close() {
        evaluator.close();
        evaluatorCloses.incrementAndGet();
      }
    };
  }

  @Override
  public void close() {
    real.close();
    closes.incrementAndGet();
  }
}
