package app;

import java.nio.file.Paths;
import org.sb2jvm.Policy;

/**
 * Prints which inner loops (plain or Vector API) run the exported policy that its argument names.
 */
public final class Main {
  public static void main(String[] arguments) {
    System.out.println("kernels: " + Policy.load(Paths.get(arguments[0])).kernels());
  }
}
