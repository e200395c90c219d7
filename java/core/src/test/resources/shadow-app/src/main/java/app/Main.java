package app;

import java.nio.file.Paths;
import org.sb2jvm.Policy;

/** Prints the kernels of the library, for the export that its argument names, and of the jar. */
public final class Main {
  public static void main(String[] arguments) {
    Policy policy = Policy.load(Paths.get(arguments[0]));
    System.out.println("kernels: " + policy.kernels() + " " + generated.Agent.kernels());
  }
}
