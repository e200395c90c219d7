package app;

import java.nio.file.Path;
import java.util.Arrays;
import org.sb2jvm.PolicyRunner;

/** Prints the Java engine's action. Its arguments are an export, and an observation with commas. */
public final class Main {
  public static void main(String[] arguments) {
    double[] observation =
        Arrays.stream(arguments[1].split(",")).mapToDouble(Double::parseDouble).toArray();
    try (PolicyRunner runner = PolicyRunner.load(Path.of(arguments[0]))) {
      System.out.println(runner.policy());
      System.out.println("action: " + Arrays.toString(runner.getAction(observation)));
    }
  }
}
