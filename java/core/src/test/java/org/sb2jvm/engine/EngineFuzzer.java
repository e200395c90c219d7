package org.sb2jvm.engine;

import java.util.List;
import java.util.Map;

/**
 * A Jazzer target for the parser, the planner and the steps. Any exception but the two refusals is
 * a finding. Run it with exports as its corpus:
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

  /** Parses, plans and runs the bytes, unless they are refused. */
  public static void fuzzerTestOneInput(byte[] bytes) {
    OnnxFile file;
    Program program;
    try {
      file = OnnxFile.parse(bytes);
      program =
          Program.plan(
              file, List.copyOf(file.inputs().keySet()), List.copyOf(file.outputs().keySet()));
    } catch (MalformedModelException | UnsupportedModelException refusal) {
      return;
    }
    int rows = program.single.memorySize() > MAX_BATCH_WIDTH ? 1 : BATCH_ROWS;
    program.newWorkspace().runBatch(zeros(file.inputs(), rows), zeros(file.outputs(), rows), rows);
  }

  private static float[][][] zeros(Map<String, Integer> widths, int rows) {
    return widths.values().stream().map(width -> new float[rows][width]).toArray(float[][][]::new);
  }
}
