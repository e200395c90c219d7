package app;

import java.nio.file.Path;
import java.util.Arrays;
import org.sb2jvm.Engine;
import org.sb2jvm.PolicyRunner;

/** Prints ONNX Runtime's action. Its arguments are an export, and an observation with commas. */
public final class Main {
  public static void main(String[] arguments) {
    double[] observation =
        Arrays.stream(arguments[1].split(",")).mapToDouble(Double::parseDouble).toArray();
    try (PolicyRunner runner = PolicyRunner.load(Path.of(arguments[0]), Engine.ONNX_RUNTIME)) {
      System.out.println(runner.policy());
      System.out.println("action: " + Arrays.toString(runner.getAction(observation)));
    }
  }
}
