import java.util.Arrays;
import org.sb2jvm.Policy;
import org.sb2jvm.env.Evaluation;

/** Plays the trained policy in the Java simulator that it was trained on. */
public final class Main {
  private Main() {}

  /** Prints the returns of ten episodes. */
  public static void main(String[] args) {
    try (Policy policy = Policy.loadResource(Main.class, "/stock.onnx")) {
      System.out.println(Arrays.toString(Evaluation.returns(policy, new Stock(), 10, 0)));
    }
  }
}
