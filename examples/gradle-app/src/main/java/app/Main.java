package app;

import java.util.Arrays;
import org.sb2jvm.Policy;

/**
 * Prints the policy's action on the Java engine. Its argument is an observation, as numbers
 * separated by commas.
 */
public final class Main {
  public static void main(String[] arguments) {
    double[] observation =
        Arrays.stream(arguments[0].split(",")).mapToDouble(Double::parseDouble).toArray();
    try (Policy policy = Policy.loadResource(Main.class, "/model.onnx")) {
      System.out.println(policy);
      System.out.println("action: " + Arrays.toString(policy.newRunner().getAction(observation)));
    }
  }
}
