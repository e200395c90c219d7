package app;

import java.nio.file.Paths;
import org.sb2jvm.Policy;

/**
 * Prints which inner loops (plain or Vector API) the library uses for the export that its argument
 * names, and which ones a generated jar uses.
 */
public final class Main {
  public static void main(String[] arguments) {
    Policy policy = Policy.load(Paths.get(arguments[0]));
    System.out.println("kernels: " + policy.kernels() + " " + generated.Agent.kernels());
  }
}
