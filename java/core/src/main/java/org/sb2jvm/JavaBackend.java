package org.sb2jvm;

import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.sb2jvm.engine.OnnxFile;
import org.sb2jvm.engine.Program;
import org.sb2jvm.engine.Workspace;
import org.sb2jvm.spi.Backend;
import org.sb2jvm.spi.Evaluator;

/**
 * Adapts the Java engine to the {@link Backend} interface. All its evaluators share one copy of the
 * weights.
 */
final class JavaBackend implements Backend {
  private final OnnxFile file;
  private final Map<List<List<String>>, Program> programs = new HashMap<>();

  JavaBackend(OnnxFile file) {
    this.file = file;
  }

  @Override
  public Map<String, Integer> inputs() {
    return file.inputWidths();
  }

  @Override
  public Map<String, Integer> outputs() {
    return file.outputWidths();
  }

  /**
   * Returns the program that computes these outputs from these inputs. It is planned once, and then
   * cached.
   */
  Program programForInputsAndOutputs(List<String> inputs, List<String> outputs) {
    List<List<String>> tensors = Arrays.asList(inputs, outputs);
    if (!programs.containsKey(tensors)) {
      programs.put(tensors, Program.plan(file, inputs, outputs));
    }
    return programs.get(tensors);
  }

  @Override
  public Evaluator newEvaluator(List<String> inputs, List<String> outputs) {
    Workspace workspace = programForInputsAndOutputs(inputs, outputs).newWorkspace();
    return new Evaluator() {
      @Override
      public void run(float[][] given, float[][] results) {
        workspace.run(given, results);
      }

      @Override
      public void runBatch(float[][][] given, float[][][] results, int rows) {
        workspace.runBatch(given, results, rows);
      }
    };
  }

  @Override
  public void close() {
    programs.clear();
    file.dropDecodedWeights();
  }
}
