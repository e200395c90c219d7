package org.sb2jvm.engine;

import java.util.List;
import java.util.Map;

/**
 * This is a Jazzer fuzzing target that parses, plans and runs an ONNX file. Any exception but those
 * for a malformed or unsupported model is a bug. Run it with exports as its corpus:
 *
 * <pre>
 * java -cp 'jazzer/*:java/core/build/classes/java/main:java/core/build/classes/java/test' \
 *     com.code_intelligence.jazzer.Jazzer --target_class=org.sb2jvm.engine.EngineFuzzer CORPUS
 * </pre>
 */
public final class EngineFuzzer {
  private static final int BATCH_ROWS = 100;
  private static final int MAX_BATCH_WIDTH = 1000;

  private EngineFuzzer() {}

  /**
   * Parses the bytes as an ONNX file, then plans and runs it, unless the engine refuses it as
   * malformed or unsupported.
   */
  public static void fuzzerTestOneInput(byte[] bytes) {
    OnnxFile file;
    Program program;
    try {
      file = OnnxFile.parse(bytes);
      program =
          Program.plan(
              file,
              List.copyOf(file.inputWidths().keySet()),
              List.copyOf(file.outputWidths().keySet()));
    } catch (MalformedModelException | UnsupportedModelException refusal) {
      return;
    }
    int rows = program.singleRowPlan.totalBufferLength() > MAX_BATCH_WIDTH ? 1 : BATCH_ROWS;
    program
        .newWorkspace()
        .runBatch(
            zeroBatches(file.inputWidths(), rows), zeroBatches(file.outputWidths(), rows), rows);
  }

  private static float[][][] zeroBatches(Map<String, Integer> widths, int rows) {
    return widths.values().stream().map(width -> new float[rows][width]).toArray(float[][][]::new);
  }
}
